//go:build canary

package main

import (
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/passert"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/ptest"
)

func TestMain(m *testing.M) {
	ptest.Main(m)
}

// TestCanary must fail.
func TestCanary(t *testing.T) {
	ptest.BuildAndRun(t, func(s beam.Scope) {
		passert.Equals(s, beam.Create(s, "a yellow canary"), "a crow")
	})
}
