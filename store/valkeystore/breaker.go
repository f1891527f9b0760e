package valkeystore

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	failuresToOpen = 3
	coolDown       = 500 * time.Millisecond
)

// A breaker fails calls at once after several in a row got no answer. After each
// cool-down it lets one through, and any answer closes it.
//
// One stall of this process times out every call that is under way, and says
// nothing of the server. So the failure that opens the breaker must be of a call
// that began after the first had failed.
type breaker struct {
	failures atomic.Int64
	retryAt  atomic.Int64
	refusal  atomic.Pointer[error]

	mu          sync.Mutex // orders the failures
	firstFailed time.Duration
}

// check returns nil if a call that lasts at most timeout may go ahead.
func (b *breaker) check(now, timeout time.Duration) error {
	if b.failures.Load() < failuresToOpen {
		return nil
	}
	if at := b.retryAt.Load(); int64(now) >= at && b.retryAt.CompareAndSwap(at, int64(now+timeout)) {
		return nil
	}
	return *b.refusal.Load()
}

// answered notes that the server is there, whatever it said.
func (b *breaker) answered() { b.failures.Store(0) }

// failed notes a call that got no answer.
func (b *breaker) failed(began, now time.Duration, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.failures.Load()
	if n == 0 {
		b.firstFailed = now
	} else if n == failuresToOpen-1 && began < b.firstFailed {
		return
	}
	refusal := fmt.Errorf("%w (from an earlier call; the server is tried again after %v)", cause, coolDown)
	b.refusal.Store(&refusal)
	b.retryAt.Store(int64(now + coolDown))
	b.failures.CompareAndSwap(n, n+1) // unless an answer has just come
}
