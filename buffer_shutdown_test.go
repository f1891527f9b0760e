package weir_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

func bufferShutdown(buf *weir.Buffer[bufferEntry], within time.Duration) (left []int, took time.Duration, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	start := time.Now()
	entries, err := buf.Shutdown(ctx)
	return bufferIDs(entries), time.Since(start), err
}

func TestBufferShutdownDrainsAtPaceAndHandsBackTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(10, 10))
		bufferFill(t, buf, bufferDebug, bufferInfo, bufferError, bufferInfo, bufferInfo)
		sink := new(bufferSink).run(t, buf) // it may start after Shutdown has
		left, took, err := bufferShutdown(buf, 250*time.Millisecond)
		if !slices.Equal(left, []int{4, 0}) || took != 250*time.Millisecond || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Shutdown left %v after %v: %v", left, took, err)
		}
		if err := buf.Put(t.Context(), bufferEntry{}); !errors.Is(err, weir.ErrClosed) {
			t.Errorf("a later Put got %v", err)
		}
		if left, _, err := bufferShutdown(buf, time.Second); left != nil || err != nil {
			t.Errorf("a second Shutdown left %v: %v", left, err)
		}
		sink.want(t, bufferAt(0, 2), bufferAt(100, 1), bufferAt(200, 3))
		if got := buf.Stats(); got != (weir.BufferStats{Accepted: 5, Written: 3, Returned: 2}) {
			t.Errorf("Stats = %+v", got)
		}
	})
}

func TestBufferShutdownDrainsAfterTheContextOfRunEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := bufferConfig(10, 10)
		config.BatchSize, config.BatchWait = 2, time.Hour
		buf := bufferNew(t, nil, config)
		sink := &bufferSink{start: time.Now(), answer: func(ctx context.Context, _ []bufferEntry) error { return ctx.Err() }}
		bufferFill(t, buf, 0, 0, 0)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if err := buf.Run(ctx, sink.write); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Run = %v", err)
		}
		if left, _, err := bufferShutdown(buf, time.Minute); left != nil || err != nil {
			t.Errorf("Shutdown left %v: %v", left, err)
		}
		sink.want(t, bufferAt(0, 0, 1), bufferAt(200, 2))
	})
}

func TestBufferShutdownEndsASlowSink(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(context.Context, []bufferEntry) error
		left   []int
		took   time.Duration
	}{
		"that gives up": {func(ctx context.Context, _ []bufferEntry) error { <-ctx.Done(); return ctx.Err() }, []int{0, 1}, time.Second},
		"that finishes": {func(context.Context, []bufferEntry) error { time.Sleep(1100 * time.Millisecond); return nil }, []int{1}, 1100 * time.Millisecond},
		"that hangs":    {func(context.Context, []bufferEntry) error { time.Sleep(time.Hour); return nil }, []int{0, 1}, 1250 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				buf := bufferNew(t, nil, bufferConfig(10, 10))
				bufferFill(t, buf, 0, 0)
				(&bufferSink{answer: c.answer}).run(t, buf)
				if left, took, _ := bufferShutdown(buf, time.Second); !slices.Equal(left, c.left) || took != c.took {
					t.Errorf("Shutdown left %v after %v, want %v after %v", left, took, c.left, c.took)
				}
				time.Sleep(2 * time.Hour)
				if s := buf.Stats(); s.Depth != 0 || s.Written+s.Returned != 2 || s.SinkFailures != 0 {
					t.Errorf("Stats = %+v", s)
				}
			})
		})
	}
}

func TestBufferShutdownReleasesBlockedPuts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(10, 1))
		bufferFill(t, buf, bufferError)
		blocked := make(chan error)
		go func() { blocked <- buf.Put(t.Context(), bufferEntry{id: 1, level: bufferError}) }()
		synctest.Wait()
		bufferWantLeft(t, buf, 0)
		if err := <-blocked; !errors.Is(err, weir.ErrClosed) {
			t.Errorf("the blocked Put got %v", err)
		}
	})
}

func TestBufferRefusesASecondRunAndANilSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(10, 1))
		if err := buf.Run(t.Context(), nil); !errors.Is(err, policy.ErrInvalid) {
			t.Errorf("Run with a nil sink = %v", err)
		}
		sink := new(bufferSink).run(t, buf)
		synctest.Wait()
		if err := buf.Run(t.Context(), sink.write); !errors.Is(err, policy.ErrInvalid) {
			t.Errorf("a second Run = %v", err)
		}
	})
}

// This one runs in real time, so that goroutines truly race.
func TestBufferGivesEachItemOneEndUnderRaces(t *testing.T) {
	const senders, each = 8, 1500
	var ends [senders * each]atomic.Int32
	var calls atomic.Int32
	config := bufferConfig(100_000, 64)
	config.BatchSize, config.BatchWait, config.Writers = 4, time.Millisecond, 3
	config.Backoff, config.OnDrop = policy.NoRetry(), func(e bufferEntry, _ error) { ends[e.id].Add(1) }
	buf := bufferNew(t, nil, config)
	var all sync.WaitGroup
	all.Go(func() {
		_ = buf.Run(t.Context(), func(_ context.Context, batch []bufferEntry) error {
			errs := make([]error, len(batch))
			for i, e := range batch {
				if errs[i] = []error{nil, nil, weir.ErrFull, weir.Permanent(weir.ErrFull)}[calls.Add(1)%4]; errs[i] == nil {
					ends[e.id].Add(1)
				}
			}
			return weir.ItemErrors(errs)
		})
	})
	for s := range senders {
		all.Go(func() {
			for id := s * each; id < (s+1)*each; id++ {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(id%7)*20*time.Microsecond)
				if buf.Put(ctx, bufferEntry{id: id, level: id % 4}) != nil {
					ends[id].Add(1)
				}
				if cancel(); id == each-1 {
					left, _, _ := bufferShutdown(buf, time.Minute)
					for _, id := range left {
						ends[id].Add(1)
					}
				}
			}
		})
	}
	all.Wait()
	for id := range ends {
		if n := ends[id].Load(); n != 1 {
			t.Fatalf("item %d ended %d times", id, n)
		}
	}
}
