package batch_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/transport/batch"
)

type (
	options  = batch.Options[int, int]
	finished = batch.Batch[int, int]
)

var errOdd = errors.New("odd")

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

func double(_ context.Context, n int) (int, error) { return 2 * n, nil }

func TestEveryItemGetsItsOwnResultInOrderWithinTheBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delays := rapid.SliceOfN(rapid.IntRange(1, 50), 0, 60).Draw(t, "delays")
		size, concurrency := rapid.IntRange(1, 20).Draw(t, "size"), rapid.IntRange(1, 20).Draw(t, "concurrency")
		rapid.SyncTest(t, func(t *rapid.T) {
			var mu sync.Mutex
			var running, peak, done, overlaps int
			var last batch.Progress
			results, err := batch.Slice(context.Background(), upTo(len(delays)), func(_ context.Context, n int) (int, error) {
				mu.Lock()
				running++
				peak = max(peak, running)
				if done < n/size*size {
					overlaps++
				}
				mu.Unlock()
				time.Sleep(time.Duration(delays[n]) * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				running, done = running-1, done+1
				if n%2 == 1 {
					return 0, errOdd
				}
				return 2 * n, nil
			}, &options{Size: size, Concurrency: concurrency, Progress: func(p batch.Progress) {
				if p.Done != last.Done+1 {
					t.Errorf("progress went from %+v to %+v", last, p)
				}
				last = p
			}})
			if want := min(size, concurrency, len(delays)); err != nil || len(results) != len(delays) || peak != want || overlaps != 0 {
				t.Fatalf("%d results, %v, %d at once (want %d), %d overlaps", len(results), err, peak, want, overlaps)
			}
			if last.Done != len(delays) || last.Total != len(delays) || last.Failed != len(delays)/2 {
				t.Errorf("last progress = %+v", last)
			}
			for i, r := range results {
				if r.Index != i || r.Item != i || errors.Is(r.Err, errOdd) != (i%2 == 1) || r.Err == nil && r.Value != 2*i {
					t.Errorf("result %d = %+v", i, r)
				}
			}
		})
	})
}

func TestWhenBatchesStart(t *testing.T) {
	const s = time.Second
	keep := func(_ context.Context, b finished) (time.Duration, error) { return b.Wait, nil }
	choose := func(_ context.Context, b finished) (time.Duration, error) {
		return time.Duration(b.Results[1].Value) * s, nil
	}
	for name, c := range map[string]struct {
		opts options
		want []time.Duration // the three starts, and the end
	}{
		"at once by default":            {options{}, []time.Duration{0, 3 * s, 6 * s, 9 * s}},
		"start to start":                {options{Interval: 10 * s}, []time.Duration{0, 10 * s, 20 * s, 23 * s}},
		"never overlapping":             {options{Interval: s}, []time.Duration{0, 3 * s, 6 * s, 9 * s}},
		"After keeps the pace":          {options{Interval: 10 * s, After: keep}, []time.Duration{0, 10 * s, 20 * s, 23 * s}},
		"After chooses from the result": {options{Interval: time.Hour, After: choose}, []time.Duration{0, 4 * s, 10 * s, 13 * s}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, starts := time.Now(), make([]time.Duration, 6)
				c.opts.Size = 2
				_, err := batch.Slice(t.Context(), upTo(6), func(_ context.Context, n int) (int, error) {
					starts[n] = time.Since(began)
					time.Sleep(3 * s)
					return n, nil
				}, &c.opts)
				if got := append(slices.Compact(starts), time.Since(began)); err != nil || !slices.Equal(got, c.want) {
					t.Errorf("times = %v, %v; want %v", got, err, c.want)
				}
			})
		})
	}
}

func TestDefaultsAreBatchesOf100And8AtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := batch.Slice(t.Context(), upTo(200), func(context.Context, int) (int, error) {
			time.Sleep(time.Second)
			return 0, nil
		}, nil)
		if took := time.Since(began); err != nil || took != 26*time.Second {
			t.Errorf("took %v, %v; want two batches of 13 rounds", took, err)
		}
	})
}

func TestAfterEndsTheRunAndTheRestAreSkipped(t *testing.T) {
	for reason, want := range map[error]error{batch.ErrStop: nil, errOdd: errOdd} {
		results, err := batch.Slice(t.Context(), upTo(10), double, &options{Size: 3, After: func(_ context.Context, b finished) (time.Duration, error) {
			if b.Number == 2 {
				return time.Hour, reason
			}
			return 0, nil
		}})
		if !errors.Is(err, want) || len(results) != 10 {
			t.Fatalf("%d results, %v; want 10, %v", len(results), err, want)
		}
		for i, r := range results {
			if skipped := errors.Is(r.Err, batch.ErrSkipped) && errors.Is(r.Err, reason); skipped != (i >= 6) || r.Item != i || r.Index != i {
				t.Errorf("result %d = %+v", i, r)
			}
		}
	}
}

func TestCancellingKeepsFinishedWorkAndStartsNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		at, took time.Duration
		ran      int
	}{
		"within a batch": {1500 * time.Millisecond, 2 * time.Second, 4},
		"during a wait":  {time.Minute, time.Minute, 6},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), c.at)
				defer cancel()
				results, err := batch.Slice(ctx, upTo(20), func(context.Context, int) (int, error) {
					time.Sleep(time.Second)
					return 1, nil
				}, &options{Size: 6, Concurrency: 2, Interval: time.Hour})
				if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != c.took || len(results) != 20 {
					t.Fatalf("%d results, %v, after %v", len(results), err, time.Since(began))
				}
				for i, r := range results {
					if (r.Value == 1) != (i < c.ran) || errors.Is(r.Err, batch.ErrSkipped) != (i >= c.ran) {
						t.Errorf("result %d = %+v", i, r)
					}
				}
			})
		})
	}
}

func TestAPanicIsOneItemsError(t *testing.T) {
	results, err := batch.Slice(t.Context(), upTo(4), func(_ context.Context, n int) (int, error) {
		switch n {
		case 1:
			panic("boom")
		case 2:
			runtime.Goexit()
		}
		return n, nil
	}, &options{Concurrency: 1})
	if err != nil || results[0].Err != nil || results[2].Err == nil || results[3].Value != 3 {
		t.Fatalf("%+v, %v", results, err)
	}
	if text := results[1].Err.Error(); !strings.Contains(text, "boom") || !strings.Contains(text, "batch_test.go") {
		t.Errorf("the error lacks the cause or the stack: %s", text)
	}
}

func TestBadOptionsRunNothing(t *testing.T) {
	for _, opts := range []options{{Size: -1}, {Concurrency: -1}, {Interval: -1}} {
		results, err := batch.Slice(t.Context(), upTo(1), double, &opts)
		if !errors.Is(err, policy.ErrInvalid) || !errors.Is(results[0].Err, batch.ErrSkipped) {
			t.Errorf("%+v: %+v, %v", opts, results, err)
		}
	}
	if _, err := batch.Slice[int, int](t.Context(), upTo(1), nil, nil); !errors.Is(err, policy.ErrInvalid) {
		t.Errorf("no function: %v", err)
	}
}
