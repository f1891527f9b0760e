package weir_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// A bufferEntry is kept from a level of bufferWarn.
type bufferEntry struct{ id, level, size int }

const (
	bufferDebug = iota
	bufferInfo
	bufferWarn
	bufferError
)

func bufferConfig(rate int64, capacity int) weir.BufferConfig[bufferEntry] {
	return weir.BufferConfig[bufferEntry]{
		Drain: policy.LeakyBucket("writes", rate, time.Second), Key: "logs", Capacity: capacity,
		Priority: func(e bufferEntry) int { return e.level },
		Keep:     func(e bufferEntry) bool { return e.level >= bufferWarn },
	}
}

func bufferNew(t *testing.T, limiter *weir.Limiter, config weir.BufferConfig[bufferEntry]) *weir.Buffer[bufferEntry] {
	t.Helper()
	buf, err := weir.NewBuffer(limiter, config)
	if err != nil {
		t.Fatal(err)
	}
	return buf
}

// bufferFill puts an entry of each level, numbered from 0.
func bufferFill(t *testing.T, buf *weir.Buffer[bufferEntry], levels ...int) {
	t.Helper()
	for id, level := range levels {
		if err := buf.Put(bufferEnded(), bufferEntry{id: id, level: level}); err != nil {
			t.Fatalf("Put %d: %v", id, err)
		}
	}
}

func bufferEnded() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func bufferIDs(entries []bufferEntry) (ids []int) {
	for _, e := range entries {
		ids = append(ids, e.id)
	}
	return ids
}

// bufferWantLeft shuts down without draining, and checks what was held.
func bufferWantLeft(t *testing.T, buf *weir.Buffer[bufferEntry], want ...int) {
	t.Helper()
	left, _ := buf.Shutdown(bufferEnded())
	if got := bufferIDs(left); !slices.Equal(got, want) {
		t.Errorf("the buffer held %v, want %v", got, want)
	}
}

// A bufferCall is one call of a sink.
type bufferCall struct {
	at  time.Duration
	ids []int
}

// A bufferSink records its calls, and answers each as answer does, if that is set.
type bufferSink struct {
	answer func(ctx context.Context, batch []bufferEntry) error

	mu    sync.Mutex
	start time.Time
	calls []bufferCall
}

// run drains buf until the test ends.
func (s *bufferSink) run(t *testing.T, buf *weir.Buffer[bufferEntry]) *bufferSink {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.start.IsZero() {
		s.start = time.Now()
	}
	done := make(chan error, 1)
	go func() { done <- buf.Run(t.Context(), s.write) }()
	t.Cleanup(func() {
		if err := <-done; err != nil && !errors.Is(err, context.Canceled) {
			t.Errorf("Run: %v", err)
		}
	})
	return s
}

func (s *bufferSink) write(ctx context.Context, batch []bufferEntry) error {
	s.mu.Lock()
	s.calls = append(s.calls, bufferCall{time.Since(s.start), bufferIDs(batch)})
	s.mu.Unlock()
	if s.answer == nil {
		return nil
	}
	return s.answer(ctx, batch)
}

func (s *bufferSink) seen() []bufferCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// want checks each call. One may be 2 ms late, as after a turn.
func (s *bufferSink) want(t *testing.T, want ...bufferCall) {
	t.Helper()
	if got := s.seen(); !slices.EqualFunc(got, want, func(g, w bufferCall) bool {
		return slices.Equal(g.ids, w.ids) && g.at >= w.at && g.at <= w.at+2*time.Millisecond
	}) {
		t.Errorf("the sink's calls were\n%v, want\n%v", got, want)
	}
}

func bufferAt(ms int, ids ...int) bufferCall {
	return bufferCall{time.Duration(ms) * time.Millisecond, ids}
}

// bufferRates returns the items in all calls, and in the busiest second.
func bufferRates(calls []bufferCall) (total, peak int) {
	first, window := 0, 0
	for _, c := range calls {
		total, window = total+len(c.ids), window+len(c.ids)
		for ; c.at-calls[first].at >= time.Second; first++ {
			window -= len(calls[first].ids)
		}
		peak = max(peak, window)
	}
	return total, peak
}

// A bufferLink is one replica's way to a store: leg is the time for each
// direction, and it can be cut.
type bufferLink struct {
	store.Store
	leg   func() time.Duration
	down  atomic.Bool
	takes atomic.Int64
}

func (l *bufferLink) Take(ctx context.Context, t *store.Take) error {
	l.takes.Add(1)
	if l.down.Load() {
		return store.ErrUnavailable
	}
	if l.leg != nil {
		time.Sleep(l.leg())
		defer time.Sleep(l.leg())
	}
	return l.Store.Take(ctx, t)
}
