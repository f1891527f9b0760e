package valkeystore

import (
	"runtime"
	"sync"
	"testing"
)

// InOneBatch makes calls share one script call, in their order. The store must be
// connected and idle, and each call must be one operation.
func (s *Store) InOneBatch(t *testing.T, calls ...func()) {
	r, l := route{conn: s.conn.Load()}, &lane{senders: laneWidth} // a full lane sends nothing
	await := func(done func() bool) {
		for ok := false; !ok; runtime.Gosched() {
			s.mu.Lock()
			ok = done()
			s.mu.Unlock()
		}
	}
	await(func() bool {
		if s.lanes[r] == nil {
			s.lanes[r] = l
		}
		return s.lanes[r] == l
	})
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(call)
		await(func() bool { return l.ops > i })
	}
	s.mu.Lock()
	if l.senders = 1; len(l.waiting) != 1 {
		t.Errorf("the calls are in %d batches", len(l.waiting))
	}
	s.mu.Unlock()
	s.drain(r, l, s.next(r, l, 0))
	running.Wait()
}
