package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/sdf"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/rtrackers/offsetrange"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
)

func init() {
	register.DoFn3x0[*sdf.LockRTracker, int, func(int)](&offsetsFn{})
	register.Function2x0(measure)
	register.Function1x1(reject)
}

// offsetsFn turns a number into the offsets below it, slowly enough to be split as it runs.
type offsetsFn struct{}

func (*offsetsFn) CreateInitialRestriction(end int) offsetrange.Restriction {
	return offsetrange.Restriction{End: int64(end)}
}

func (*offsetsFn) SplitRestriction(_ int, whole offsetrange.Restriction) []offsetrange.Restriction {
	return []offsetrange.Restriction{whole}
}

func (*offsetsFn) RestrictionSize(_ int, part offsetrange.Restriction) float64 { return part.Size() }

func (*offsetsFn) CreateTracker(part offsetrange.Restriction) *sdf.LockRTracker {
	return sdf.NewLockRTracker(offsetrange.NewTracker(part))
}

func (*offsetsFn) ProcessElement(tracker *sdf.LockRTracker, _ int, emit func(int)) {
	for offset := tracker.GetRestriction().(offsetrange.Restriction).Start; tracker.TryClaim(offset); offset++ {
		time.Sleep(2 * time.Millisecond)
		emit(int(offset))
	}
}

func TestSplittableDoFn(t *testing.T) {
	want := make([]string, 1000)
	for offset := range want {
		want[offset] = strconv.Itoa(offset)
	}
	inEachEnvironment(t, func(t *testing.T) {
		check(t, func(s beam.Scope, expect expectFunc) {
			expect("offsets", beam.ParDo(s, &offsetsFn{}, beam.Create(s, len(want))), want...)
		})
	})
}

func measure(ctx context.Context, n int) {
	beam.NewCounter("test", "total").Inc(ctx, int64(n))
	beam.NewDistribution("test", "spread").Update(ctx, int64(n))
	beam.NewGauge("test", "level").Set(ctx, 7)
}

func TestMetrics(t *testing.T) {
	inEachEnvironment(t, func(t *testing.T) {
		result, err := run(func(s beam.Scope) {
			beam.ParDo0(s.Scope("Measure"), measure, beam.Reshuffle(s, beam.Create(s, 1, 2, 6)))
		})
		must(t, err)

		found := result.Metrics().Query(func(metric beam.MetricResult) bool {
			return metric.Namespace() == "test" && strings.HasPrefix(metric.Transform(), "Measure")
		})
		var got []any
		for _, counter := range found.Counters() {
			got = append(got, counter.Attempted, counter.Committed)
		}
		for _, distribution := range found.Distributions() {
			got = append(got, distribution.Committed)
		}
		for _, gauge := range found.Gauges() {
			got = append(got, gauge.Committed.Value)
		}
		if want := "[9 9 {3 9 1 6} 7]"; fmt.Sprint(got) != want {
			t.Errorf("metrics are %v, want %v", got, want)
		}
	})
}

func reject(n int) error { return fmt.Errorf("cannot take %d", n) }

func TestFailingDoFn(t *testing.T) {
	inEachEnvironment(t, func(t *testing.T) {
		_, err := run(func(s beam.Scope) { beam.ParDo0(s, reject, beam.Create(s, 13)) })
		if err == nil || !strings.Contains(err.Error(), "cannot take 13") {
			t.Errorf("the job ended with %v, want the DoFn's own error", err)
		}
	})
}
