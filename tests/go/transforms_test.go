package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/transforms/stats"
)

// point is encoded as a row.
type point struct {
	Label string
	X     int64
}

func init() {
	register.Function1x2(keyByParity)
	register.Function1x2(keyByItself)
	register.Function1x2(stamp)
	register.Function1x1(toPoint)
	register.Function3x0(splitByParity)
	register.Function2x1(showPair)
	register.Function2x1(showGroup)
	register.Function3x1(showJoin)
	register.Function4x1(showSideInputs)
	register.Emitter1[int]()
	register.Iter1[int]()
}

func keyByParity(n int) (string, int) { return []string{"even", "odd"}[n%2], n }

func keyByItself(word string) (string, int) { return word, len(word) }

func stamp(n int) (beam.EventTime, int) { return mtime.FromMilliseconds(int64(n) * 1000), n }

func toPoint(n int) point { return point{Label: "p", X: int64(-n)} }

func splitByParity(n int, even, odd func(int)) { []func(int){even, odd}[n%2](n) }

func showPair(key string, value int) string { return fmt.Sprint(key, " ", value) }

func showGroup(key string, values func(*int) bool) string {
	return fmt.Sprint(key, sorted(values))
}

func showJoin(key string, left, right func(*int) bool) string {
	return fmt.Sprint(key, sorted(left), sorted(right))
}

func showSideInputs(key string, one int, all func(*int) bool, lookup func(string) func(*int) bool) string {
	return fmt.Sprint(key, " ", one, sorted(all), sorted(lookup(key)))
}

func sorted(next func(*int) bool) (values []int) {
	for value := 0; next(&value); {
		values = append(values, value)
	}
	slices.Sort(values)
	return values
}

func TestCoreTransforms(t *testing.T) {
	inEachEnvironment(t, func(t *testing.T) {
		check(t, func(s beam.Scope, expect expectFunc) {
			numbers := beam.Create(s, 1, 2, 3, 4, 5)
			pairs := beam.ParDo(s, keyByParity, numbers)
			words := beam.ParDo(s, keyByItself, beam.Create(s, "odd", "other"))
			even, odd := beam.ParDo2(s, splitByParity, numbers)

			expect("groups", beam.ParDo(s, showGroup, beam.GroupByKey(s, pairs)),
				"even[2 4]", "odd[1 3 5]")
			expect("join", beam.ParDo(s, showJoin, beam.CoGroupByKey(s, pairs, words)),
				"even[2 4] []", "odd[1 3 5] [3]", "other[] [5]")
			expect("sums", beam.ParDo(s, showPair, stats.SumPerKey(s, pairs)), "even 6", "odd 9")
			expect("mean", stats.Mean(s, numbers), "3")
			expect("flatten", beam.Flatten(s, even, odd, even), "1", "2", "2", "3", "4", "4", "5")
			expect("reshuffled pairs", beam.ParDo(s, showPair, beam.Reshuffle(s, words)),
				"odd 3", "other 5")
			expect("reshuffled rows", beam.Reshuffle(s, beam.ParDo(s, toPoint, even)),
				"{p -2}", "{p -4}")
		})
	})
}

func TestSideInputs(t *testing.T) {
	inEachEnvironment(t, func(t *testing.T) {
		check(t, func(s beam.Scope, expect expectFunc) {
			numbers := beam.Create(s, 1, 2, 3)
			seen := beam.ParDo(s, showSideInputs, beam.Create(s, "odd", "missing"),
				beam.SideInput{Input: stats.Sum(s, numbers)},
				beam.SideInput{Input: numbers},
				beam.SideInput{Input: beam.ParDo(s, keyByParity, numbers)})
			expect("seen", seen, "odd 6 [1 2 3] [1 3]", "missing 6 [1 2 3] []")
		})
	})
}

func TestWindows(t *testing.T) {
	inEachEnvironment(t, func(t *testing.T) {
		check(t, func(s beam.Scope, expect expectFunc) {
			pairs := beam.ParDo(s, keyByParity, beam.ParDo(s, stamp, beam.Create(s, 1, 9, 11, 41)))
			groups := func(fn *window.Fn) beam.PCollection {
				return beam.ParDo(s, showGroup, beam.GroupByKey(s, beam.WindowInto(s, fn, pairs)))
			}
			expect("fixed", groups(window.NewFixedWindows(10*time.Second)),
				"odd[1 9]", "odd[11]", "odd[41]")
			expect("sessions", groups(window.NewSessions(10*time.Second)), "odd[1 9 11]", "odd[41]")
		})
	})
}
