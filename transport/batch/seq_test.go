package batch_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/weirkit/weir/transport/batch"
)

// endless counts what is taken from it.
func endless(taken *int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for *taken = 1; yield(*taken - 1); *taken++ {
			continue
		}
	}
}

func TestAnIteratorIsReadOneBatchAhead(t *testing.T) {
	var taken int
	for r, err := range batch.Seq(t.Context(), endless(&taken), double, &options{Size: 5}) {
		if want := (r.Index/5 + 1) * 5; err != nil || r.Value != 2*r.Index || taken != want {
			t.Fatalf("%+v, %v with %d taken; want %d", r, err, taken, want)
		}
		if r.Index == 12 {
			break
		}
	}
	if taken != 15 {
		t.Errorf("%d were taken; want 15", taken)
	}
}

func TestEveryItemTakenGetsAResultWhenTheRunEnds(t *testing.T) {
	for name, want := range map[string]error{"stop": nil, "cancel": context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		var taken, results int
		var last error
		for _, err := range batch.Seq(ctx, endless(&taken), double, &options{Size: 4, After: func(context.Context, finished) (time.Duration, error) {
			if name == "stop" {
				return 0, batch.ErrStop
			}
			cancel()
			return 0, nil
		}}) {
			if last = err; err == nil {
				results++
			}
		}
		cancel()
		if taken != 4 || results != 4 || !errors.Is(last, want) {
			t.Errorf("%s: %d taken, %d results, %v", name, taken, results, last)
		}
	}
}

func TestItemsBeforeASourceErrorAreRunAndTheErrorIsNeverHidden(t *testing.T) {
	for _, fromAfter := range []error{nil, batch.ErrStop, errors.New("disk full")} {
		source := func(yield func(int, error) bool) {
			_ = yield(1, nil) && yield(2, nil) && yield(0, errOdd) && yield(3, nil)
		}
		var values []int
		var last error
		for r, err := range batch.Seq2(t.Context(), source, double, &options{After: func(context.Context, finished) (time.Duration, error) {
			return 0, fromAfter
		}}) {
			if last = err; err == nil {
				values = append(values, r.Value)
			}
		}
		if !slices.Equal(values, []int{2, 4}) || !errors.Is(last, errOdd) {
			t.Errorf("After returns %v: got %v, %v", fromAfter, values, last)
		}
	}
}

func BenchmarkSlice(b *testing.B) {
	items := upTo(1000)
	for b.Loop() {
		if _, err := batch.Slice(b.Context(), items, double, nil); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(items)), "ns/item")
}

func TestAnIteratorThatEndsWithTheContextIsNoSuccess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	items := func(yield func(int) bool) {
		yield(1)
		cancel()
	}
	var errs []error
	for _, err := range batch.Seq(ctx, items, func(_ context.Context, n int) (int, error) { return n, nil }, &batch.Options[int, int]{Size: 1}) {
		errs = append(errs, err)
	}
	if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("the errors are %v; want a result, and then the context's error", errs)
	}
}
