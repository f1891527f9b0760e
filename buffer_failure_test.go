package weir_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
)

// bufferScript answers the calls of a sink in turn, and then with nil.
func bufferScript(answers ...error) *bufferSink {
	return &bufferSink{answer: func(context.Context, []bufferEntry) (err error) {
		if len(answers) > 0 {
			err, answers = answers[0], answers[1:]
		}
		return err
	}}
}

func TestBufferAnswersAFailingSink(t *testing.T) {
	busy, bad := errors.New("busy"), weir.Permanent(errors.New("bad"))
	items := func(errs ...error) error { return weir.ItemErrors(errs) }
	inAMinute := &weir.LimitedError{RetryAt: time.Date(2000, 1, 1, 0, 1, 0, 0, time.UTC)}
	first := bufferAt(0, 0, 1, 2)
	for name, c := range map[string]struct {
		answers []error
		calls   []bufferCall
		dropped []int
	}{
		"backoff repeats its last step, and starts over after a success": {
			answers: []error{busy, busy, busy, nil, busy},
			calls:   []bufferCall{first, bufferAt(1000, 0, 1, 2), bufferAt(3000, 0, 1, 2), bufferAt(5000, 0, 1, 2), bufferAt(5300, 3, 4, 5), bufferAt(6300, 3, 4, 5)},
		},
		"only the failed items are retried, first and paced": {
			answers: []error{fmt.Errorf("bulk: %w", items(busy, nil, busy))},
			calls:   []bufferCall{first, bufferAt(300, 0, 2, 3), bufferAt(1000, 4, 5)},
		},
		"a batch of which nothing was written backs off": {
			answers: []error{items(busy, bad, busy)},
			calls:   []bufferCall{first, bufferAt(1000, 0, 2, 3), bufferAt(1300, 4, 5)}, dropped: []int{1},
		},
		"a permanent error drops the batch": {
			answers: []error{fmt.Errorf("bulk: %w", bad)},
			calls:   []bufferCall{first, bufferAt(300, 3, 4, 5)}, dropped: []int{0, 1, 2},
		},
		"permanent item errors drop only the failed": {
			answers: []error{weir.Permanent(items(nil, busy, nil))},
			calls:   []bufferCall{first, bufferAt(300, 3, 4, 5)}, dropped: []int{1},
		},
		"item errors of the wrong length lose nothing": {
			answers: []error{items(bad, nil)},
			calls:   []bufferCall{first, bufferAt(1000, 0, 1, 2), bufferAt(1300, 3, 4, 5)},
		},
		"a time to come back at is honoured": {
			answers: []error{inAMinute},
			calls:   []bufferCall{first, bufferAt(60_000, 0, 1, 2), bufferAt(60_300, 3, 4, 5)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var dropped []int
				config := bufferConfig(10, 10)
				config.BatchSize, config.Backoff = 3, policy.Exponential(time.Second, 2, 2).WithJitter(0)
				config.OnDrop = func(e bufferEntry, err error) {
					if dropped = append(dropped, e.id); !weir.IsPermanent(err) {
						t.Errorf("dropped with %v", err)
					}
				}
				buf := bufferNew(t, nil, config)
				bufferFill(t, buf, make([]int, 6)...)
				sink := bufferScript(c.answers...).run(t, buf)
				time.Sleep(time.Hour)
				bufferWantLeft(t, buf)
				sink.want(t, c.calls...)
				if s := buf.Stats(); !slices.Equal(dropped, c.dropped) || int(s.Dropped) != len(dropped) || s.Written+s.Dropped != 6 {
					t.Errorf("dropped %v, want %v; Stats = %+v", dropped, c.dropped, s)
				}
			})
		})
	}
}

func TestBufferOutlastsAnOutageOfHours(t *testing.T) {
	for _, writers := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			config := bufferConfig(1000, 100)
			config.Writers = writers
			buf, back := bufferNew(t, nil, config), time.Now().Add(2*time.Hour)
			bufferFill(t, buf, make([]int, 100)...)
			(&bufferSink{answer: func(_ context.Context, batch []bufferEntry) error {
				time.Sleep(10 * time.Millisecond)
				if clear(batch); time.Now().Before(back) { // the sink owns the slice
					return errors.New("down")
				}
				return nil
			}}).run(t, buf)
			time.Sleep(2*time.Hour + 9*time.Second)
			if s := buf.Stats(); s.Written != 100 || s.SinkFailures > int64(writers)*7200/6 {
				t.Errorf("with %d writers, Stats = %+v", writers, s)
			}
		})
	}
}

func TestBufferRetriesNoFasterThanItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := bufferConfig(10, 10)
		config.Backoff = policy.NoRetry()
		buf, down := bufferNew(t, nil, config), errors.New("down")
		bufferFill(t, buf, 0)
		sink := bufferScript(down, down).run(t, buf)
		time.Sleep(time.Second)
		sink.want(t, bufferAt(0, 0), bufferAt(100, 0), bufferAt(200, 0))
	})
}

func TestBufferWhileTheStoreIsDown(t *testing.T) {
	for _, c := range []struct {
		limiter, buffer weir.FailureRule
		drains          bool
	}{{0, 0, false}, {weir.FailLocal, weir.FailDeny, false}, {0, weir.FailLocal, true}, {weir.FailAllow, 0, true}} {
		synctest.Test(t, func(t *testing.T) {
			link, config := &bufferLink{Store: memstore.New(nil)}, bufferConfig(100, 1000)
			config.OnStoreFailure = c.buffer
			buf := bufferNew(t, weir.New(link, &weir.Options{OnStoreFailure: c.limiter}), config)
			bufferFill(t, buf, make([]int, 1000)...)
			sink := new(bufferSink).run(t, buf)
			time.Sleep(1020 * time.Millisecond)
			link.down.Store(true)
			time.Sleep(5 * time.Second)
			if s := buf.Stats(); s.StoreFailures == 0 || c.drains && s.Written < 595 || !c.drains && (s.Written > 105 || s.StoreFailures > 10) {
				t.Errorf("%+v: Stats = %+v", c, s)
			}
			link.down.Store(false)
			time.Sleep(11 * time.Second)
			if total, peak := bufferRates(sink.seen()); total != 1000 || peak > 102 {
				t.Errorf("%+v: wrote %d items, and %d in one second", c, total, peak)
			}
		})
	}
}

func TestBufferKeepsTheBatchOfASinkThatPanics(t *testing.T) {
	buf := bufferNew(t, nil, bufferConfig(10, 10))
	bufferFill(t, buf, 0, 0)
	defer func() {
		if got := recover(); got != "broken" {
			t.Errorf("recovered %v", got)
		}
		bufferWantLeft(t, buf, 0, 1)
	}()
	_ = buf.Run(t.Context(), func(context.Context, []bufferEntry) error { panic("broken") })
}

func TestBufferSumsUpForItsObserver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan weir.Event, 100)
		limiter := weir.New(nil, &weir.Options{Observer: weir.ObserverFunc(func(_ context.Context, e weir.Event) { events <- e })})
		buf, secret := bufferNew(t, limiter, bufferConfig(1000, 3)), errors.New("POST /?api_key=secret")
		bufferFill(t, buf, bufferDebug, bufferDebug, bufferDebug, bufferInfo)
		_ = buf.Put(t.Context(), bufferEntry{})
		bufferScript(weir.Permanent(errors.New("bad")), secret).run(t, buf)
		time.Sleep(time.Minute)
		bufferFill(t, buf, 0)
		synctest.Wait()
		bufferWantLeft(t, buf)
		time.Sleep(time.Minute)
		if len(events) != 2 {
			t.Fatalf("got %d events, want 2", len(events))
		}
		first, last := <-events, <-events
		stats := weir.BufferStats{Accepted: 4, Refused: 1, Evicted: 1, Written: 2, Dropped: 1, Retried: 1, SinkFailures: 2}
		if want := (weir.BufferEvent{Limit: "writes", BufferStats: stats, SinkErr: secret}); first != want {
			t.Errorf("the first event is %+v, want %+v", first, want)
		}
		if text := first.Level().String() + first.LogValue().String(); !strings.HasPrefix(text, "WARN[limit=writes depth=0 accepted=4") || strings.Contains(text, "secret") {
			t.Errorf("the first event logs as %s", text)
		}
		if text := last.Level().String() + last.LogValue().String(); text != "DEBUG[limit=writes depth=0 accepted=1 written=1]" {
			t.Errorf("the last event logs as %s", text)
		}
	})
}

func TestPermanentMarksAnErrorAndKeepsIt(t *testing.T) {
	cause := errors.New("bad")
	err := fmt.Errorf("item 3: %w", weir.Permanent(cause))
	if !weir.IsPermanent(err) || !errors.Is(err, cause) || err.Error() != "item 3: bad" {
		t.Errorf("the marked error is %v", err)
	}
	if weir.IsPermanent(cause) || weir.IsPermanent(nil) || weir.Permanent(nil) != nil {
		t.Error("an unmarked error, or nil, counts as permanent")
	}
}
