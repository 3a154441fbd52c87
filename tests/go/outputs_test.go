package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
)

func init() {
	register.DoFn1x0[beam.T](&saveFn{})
}

// saveFn writes each bundle's elements to a file, one a line.
type saveFn struct {
	Dir   string
	lines []byte
}

func (fn *saveFn) StartBundle() { fn.lines = nil }

func (fn *saveFn) ProcessElement(element beam.T) { fn.lines = fmt.Appendln(fn.lines, element) }

func (fn *saveFn) FinishBundle() error {
	file, err := os.CreateTemp(fn.Dir, "bundle-")
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(fn.lines)
	return err
}

// expectFunc declares the elements that a PCollection must hold, as they print, in any order.
type expectFunc func(name string, got beam.PCollection, want ...string)

// check runs a pipeline and compares its outputs here, where a step that never ran cannot pass.
func check(t *testing.T, build func(beam.Scope, expectFunc)) beam.PipelineResult {
	t.Helper()
	root := t.TempDir()
	wanted := map[string][]string{}
	result, err := run(func(s beam.Scope) {
		build(s, func(name string, got beam.PCollection, want ...string) {
			dir := filepath.Join(root, name)
			must(t, os.Mkdir(dir, 0o755))
			beam.ParDo0(s.Scope(name), &saveFn{Dir: dir}, got)
			wanted[name] = want
		})
	})
	must(t, err)
	for name, want := range wanted {
		files, err := filepath.Glob(filepath.Join(root, name, "*"))
		must(t, err)
		checkLines(t, name, files, want)
	}
	return result
}

func checkLines(t *testing.T, name string, files, want []string) {
	t.Helper()
	var got []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		for line := range strings.Lines(string(text)) {
			got = append(got, strings.TrimSuffix(line, "\n"))
		}
	}
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
