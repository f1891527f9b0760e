package weir_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

func TestBufferDrainsByPriorityAndThenArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(10, 10))
		bufferFill(t, buf, bufferInfo, bufferError, bufferDebug, bufferInfo, bufferError)
		sink := new(bufferSink).run(t, buf)
		time.Sleep(250 * time.Millisecond)
		_ = buf.Put(t.Context(), bufferEntry{id: 5, level: bufferWarn})
		time.Sleep(time.Second)
		sink.want(t, bufferAt(0, 1), bufferAt(100, 4), bufferAt(200, 0), bufferAt(300, 5), bufferAt(400, 3), bufferAt(500, 2))
	})
}

// The model is a sorted slice, from whose end a newcomer evicts.
func TestBufferShedsAsItsModelDoes(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var held, dropped []bufferEntry
		config := bufferConfig(1, rapid.IntRange(0, 6).Draw(rt, "capacity"))
		config.MaxBytes, config.Size = 20, func(e bufferEntry) int { return e.size }
		config.Keep = func(e bufferEntry) bool { return e.id%3 == 0 } // at any priority
		config.OnDrop = func(e bufferEntry, err error) {
			if dropped = append(dropped, e); !errors.Is(err, weir.ErrFull) {
				rt.Errorf("evicted with %v", err)
			}
		}
		buf := bufferNew(t, nil, config)
		fits := func(entries []bufferEntry) bool {
			bytes := 0
			for _, e := range entries {
				bytes += max(e.size, 1)
			}
			return bytes <= 20 && len(entries) <= cmp.Or(config.Capacity, 20)
		}
		for id := range 40 {
			e := bufferEntry{id, rapid.IntRange(-2, 2).Draw(rt, "level"), rapid.IntRange(-1, 12).Draw(rt, "size")}
			next, evicted := append(slices.Clone(held), e), []bufferEntry(nil)
			slices.SortStableFunc(next, func(a, b bufferEntry) int { return b.level - a.level })
			for i := len(next) - 1; !fits(next) && next[i].level < e.level; i-- {
				if !config.Keep(next[i]) {
					evicted = append(evicted, next[i])
					next = slices.Delete(next, i, i+1)
				}
			}
			var want error
			if fits(next) {
				held = next
			} else {
				want, evicted = weir.ErrFull, nil
			}
			dropped = nil
			if err := buf.Put(bufferEnded(), e); !errors.Is(err, want) || !slices.Equal(dropped, evicted) {
				rt.Fatalf("Put(%v) = %v and evicted %v, want %v and %v", e, err, dropped, want, evicted)
			}
		}
		if left, _ := buf.Shutdown(bufferEnded()); !slices.Equal(left, held) {
			rt.Fatalf("the buffer held %v, want %v", left, held)
		}
	})
}

func TestBufferBlocksAKeptItemUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(10, 2))
		bufferFill(t, buf, bufferWarn, bufferWarn)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		if err := buf.Put(ctx, bufferEntry{level: bufferInfo}); !errors.Is(err, weir.ErrFull) || time.Since(start) != 0 {
			t.Errorf("an unmarked item got %v after %v", err, time.Since(start))
		}
		err := buf.Put(ctx, bufferEntry{id: 2, level: bufferError})
		if !errors.Is(err, weir.ErrFull) || !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("a marked item got %v after %v", err, time.Since(start))
		}
		if got := buf.Stats(); got != (weir.BufferStats{Depth: 2, Accepted: 2, Refused: 2}) {
			t.Errorf("Stats = %+v", got)
		}
		bufferWantLeft(t, buf, 0, 1)
	})
}

func TestBufferGivesRoomToBlockedPutsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(10, 1))
		bufferFill(t, buf, bufferWarn)
		for i, level := range []int{bufferWarn, bufferError, bufferWarn} {
			go func() {
				if err := buf.Put(t.Context(), bufferEntry{id: i + 1, level: level}); err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
		}
		sink := new(bufferSink).run(t, buf)
		time.Sleep(time.Second)
		sink.want(t, bufferAt(0, 0), bufferAt(100, 2), bufferAt(200, 1), bufferAt(300, 3))
	})
}

func TestBufferSavesRoomForALargeBlockedItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := bufferConfig(10, 0)
		config.MaxBytes, config.Size = 10, func(e bufferEntry) int { return e.size }
		buf := bufferNew(t, nil, config)
		_ = buf.Put(t.Context(), bufferEntry{0, bufferWarn, 6})
		ctx, giveUp := context.WithCancel(t.Context())
		go buf.Put(ctx, bufferEntry{1, bufferWarn, 10}) //nolint:errcheck // what is left shows it
		synctest.Wait()
		go buf.Put(t.Context(), bufferEntry{2, bufferWarn, 1}) //nolint:errcheck // what is left shows it
		synctest.Wait()
		if err := buf.Put(t.Context(), bufferEntry{3, bufferInfo, 1}); !errors.Is(err, weir.ErrFull) || buf.Stats().Bytes != 6 {
			t.Errorf("small items passed the large one: %v, %+v", err, buf.Stats())
		}
		giveUp()
		synctest.Wait()
		if err := buf.Put(t.Context(), bufferEntry{4, bufferError, 11}); !errors.Is(err, weir.ErrTooLarge) {
			t.Errorf("an item above MaxBytes got %v", err)
		}
		bufferWantLeft(t, buf, 0, 2)
	})
}

func TestBufferCountsItemsThatAreOutWithTheSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := bufferConfig(10, 2)
		config.BatchSize = 2
		buf := bufferNew(t, nil, config)
		bufferFill(t, buf, bufferDebug, bufferDebug)
		(&bufferSink{answer: func(context.Context, []bufferEntry) error {
			time.Sleep(time.Second)
			return errors.New("down")
		}}).run(t, buf)
		synctest.Wait()
		if err := buf.Put(t.Context(), bufferEntry{level: bufferInfo}); !errors.Is(err, weir.ErrFull) {
			t.Errorf("Put = %v while the sink has all the room", err)
		}
		if err := buf.Put(t.Context(), bufferEntry{id: 2, level: bufferError}); err != nil {
			t.Errorf("Put = %v, though the failed batch can be evicted", err)
		}
		bufferWantLeft(t, buf, 2, 0)
	})
}

func TestBufferSendsAPartialBatchAfterBatchWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := bufferConfig(100, 10)
		config.BatchSize, config.BatchWait = 3, 300*time.Millisecond
		buf := bufferNew(t, nil, config)
		sink := new(bufferSink).run(t, buf)
		bufferFill(t, buf, 0, 0, 0, 0)
		time.Sleep(200 * time.Millisecond)
		_ = buf.Put(t.Context(), bufferEntry{id: 4, level: bufferError}) // it does not restart the wait
		time.Sleep(800 * time.Millisecond)
		bufferFill(t, buf, 0)
		time.Sleep(100 * time.Millisecond)
		bufferFill(t, buf, 0, 0)
		time.Sleep(time.Second)
		sink.want(t, bufferAt(0, 0, 1, 2), bufferAt(300, 4, 3), bufferAt(1100, 0, 0, 1))
	})
}

func TestBufferSendsAPartialBatchWhenFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := bufferConfig(100, 0)
		config.BatchSize, config.BatchWait = 50, time.Hour
		config.MaxBytes, config.Size = 10, func(bufferEntry) int { return 4 }
		buf := bufferNew(t, nil, config)
		sink := new(bufferSink).run(t, buf)
		bufferFill(t, buf, bufferWarn, bufferWarn)
		time.Sleep(time.Second)
		if err := buf.Put(t.Context(), bufferEntry{id: 2, level: bufferWarn}); err != nil {
			t.Error(err)
		}
		sink.want(t, bufferAt(1000, 0, 1))
	})
}

func TestBufferNamesWhatIsWrongWithItsConfig(t *testing.T) {
	type config = weir.BufferConfig[bufferEntry]
	for _, c := range []struct {
		want  string
		spoil func(*config)
	}{
		{"zero value", func(c *config) { c.Drain = policy.Limit{} }},
		{"must be a leaky bucket", func(c *config) { c.Drain = policy.TokenBucket("t", 1, time.Second) }},
		{"no shadow", func(c *config) { c.Drain = c.Drain.Shadow() }},
		{"the key is empty", func(c *config) { c.Key = "" }},
		{"Capacity is 0", func(c *config) { c.Capacity = 0 }},
		{"Capacity is -1", func(c *config) { c.Capacity = -1 }},
		{"MaxBytes is -1", func(c *config) { c.MaxBytes = -1 }},
		{"Size is nil", func(c *config) { c.MaxBytes = 1 }},
		{"BatchSize is -1", func(c *config) { c.BatchSize = -1 }},
		{"BatchSize is 11", func(c *config) { c.BatchSize = 11 }},
		{"BatchWait is -1s", func(c *config) { c.BatchWait = -time.Second }},
		{"Writers is -1", func(c *config) { c.Writers = -1 }},
		{"OnStoreFailure is 9", func(c *config) { c.OnStoreFailure = 9 }},
		{"the factor is 0.5", func(c *config) { c.Backoff = policy.Exponential(time.Second, 0.5, 1) }},
	} {
		config := bufferConfig(1, 10)
		c.spoil(&config)
		if _, err := weir.NewBuffer(nil, config); !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("NewBuffer = %v, want an error with %q", err, c.want)
		}
	}
}

func TestBufferDrainsAtExtremeRates(t *testing.T) {
	for _, drain := range []policy.Limit{
		policy.LeakyBucket("fast", policy.MaxAmount, time.Millisecond),
		policy.LeakyBucket("slow", 1, 24*time.Hour),
	} {
		synctest.Test(t, func(t *testing.T) {
			config := bufferConfig(1, 100)
			config.Drain, config.BatchSize = drain, 7
			buf := bufferNew(t, nil, config)
			bufferFill(t, buf, make([]int, 100)...)
			new(bufferSink).run(t, buf)
			start := time.Now()
			left, err := buf.Shutdown(t.Context())
			want := 98 * drain.Period().Duration() / time.Duration(drain.Quota())
			if took := time.Since(start); left != nil || err != nil || (took-want).Abs() > 5*time.Millisecond {
				t.Errorf("%v: left %v after %v, want nothing after %v: %v", drain, left, took, want, err)
			}
		})
	}
}
