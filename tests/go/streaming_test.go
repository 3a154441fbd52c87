package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/sdf"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/rtrackers/offsetrange"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
)

func init() {
	register.DoFn4x1[*sdf.ManualWatermarkEstimator, *sdf.LockRTracker, []byte, func(beam.EventTime, string, int), sdf.ProcessContinuation](&secondsFn{})
	register.DoFn6x1[beam.Window, state.Provider, timers.Provider, string, int, func(string), error](&collectFn{})
}

// secondsFn emits each of the first 15 seconds of time, but waits at 12 until the file Gate exists.
type secondsFn struct {
	Gate string
}

func (*secondsFn) CreateInitialRestriction([]byte) offsetrange.Restriction {
	return offsetrange.Restriction{End: math.MaxInt32}
}

func (*secondsFn) SplitRestriction(_ []byte, whole offsetrange.Restriction) []offsetrange.Restriction {
	return []offsetrange.Restriction{whole}
}

func (*secondsFn) RestrictionSize([]byte, offsetrange.Restriction) float64 { return 1 }

func (*secondsFn) CreateTracker(part offsetrange.Restriction) *sdf.LockRTracker {
	return sdf.NewLockRTracker(offsetrange.NewTracker(part))
}

func (*secondsFn) CreateWatermarkEstimator() *sdf.ManualWatermarkEstimator {
	return &sdf.ManualWatermarkEstimator{State: time.Unix(0, 0)}
}

func (fn *secondsFn) ProcessElement(watermark *sdf.ManualWatermarkEstimator, tracker *sdf.LockRTracker, _ []byte, emit func(beam.EventTime, string, int)) sdf.ProcessContinuation {
	for second := tracker.GetRestriction().(offsetrange.Restriction).Start; second < 15; second++ {
		watermark.UpdateWatermark(time.Unix(second, 0))
		if _, err := os.Stat(fn.Gate); second == 12 && err != nil {
			return sdf.ResumeProcessingIn(20 * time.Millisecond)
		}
		if !tracker.TryClaim(second) {
			return sdf.StopProcessing()
		}
		emit(mtime.FromMilliseconds(second*1000), "k", int(second))
	}
	tracker.TryClaim(int64(math.MaxInt32))
	return sdf.StopProcessing()
}

// collectFn holds a window's values until it ends, and then creates the file Gate.
type collectFn struct {
	Gate  string
	Held  state.Bag[int]
	Flush timers.EventTime
}

func (fn *collectFn) ProcessElement(w beam.Window, sp state.Provider, tp timers.Provider, _ string, value int, _ func(string)) error {
	fn.Flush.Set(tp, w.MaxTimestamp().ToTime())
	return fn.Held.Add(sp, value)
}

func (fn *collectFn) OnTimer(sp state.Provider, _ timers.Provider, _ string, _ timers.Context, emit func(string)) error {
	held, _, err := fn.Held.Read(sp)
	if err != nil {
		return err
	}
	sum := 0
	for _, value := range held {
		sum += value
	}
	emit(fmt.Sprint(len(held), " values sum to ", sum))
	return os.WriteFile(fn.Gate, nil, 0o644)
}

// The source can end only if its watermark has fired a timer while it was still running.
func TestUnboundedSourceIntoStateAndTimers(t *testing.T) {
	inEachEnvironment(t, func(t *testing.T) {
		gate := filepath.Join(t.TempDir(), "gate")
		check(t, func(s beam.Scope, expect expectFunc) {
			seconds := beam.ParDo(s, &secondsFn{Gate: gate}, beam.Impulse(s))
			windowed := beam.WindowInto(s, window.NewFixedWindows(10*time.Second), seconds)
			collect := &collectFn{Gate: gate, Held: state.MakeBagState[int]("held"), Flush: timers.InEventTime("flush")}
			expect("windows", beam.ParDo(s, collect, windowed), "10 values sum to 45", "5 values sum to 60")
		})
	})
}
