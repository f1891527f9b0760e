package weir

import (
	"context"
	"time"

	"github.com/weirkit/weir/policy"
)

func (c *call) waitEvent(d *Decision, start time.Time) WaitEvent {
	e := WaitEvent{Reason: WaitPace, Limit: c.heldBy.Name(), Charges: d.receipt.charges(), Start: start, Duration: d.Waited}
	if c.maxQueue > 0 || c.heldBy.Algorithm() == policy.AlgorithmConcurrency {
		e.Reason = WaitQueue
	}
	return e
}

// beginWait tells a tracer that w is about to sleep for the first time.
func (l *Limiter) beginWait(ctx context.Context, c *call, d *Decision, w *waiter) {
	c.heldBy, c.waitCtx = w.heldBy, ctx
	if tracer, ok := l.observer.(Tracer); ok {
		c.waitCtx = tracer.Begin(ctx, c.waitEvent(d, w.start))
	}
}

// report tells the observer of a decision, after any wait that it had.
func (l *Limiter) report(ctx context.Context, c *call, d *Decision, start time.Time, err error) {
	if c.waitCtx != nil {
		wait := c.waitEvent(d, start)
		if wait.Err = err; err == nil {
			wait.Err = d.Err()
		}
		l.observer.Observe(c.waitCtx, wait)
	}
	l.observer.Observe(ctx, DecisionEvent{
		Decision: *d, Peek: c.peek, Start: start, Duration: time.Since(start),
		StoreTime: c.storeTime, StoreErr: c.storeErr, Err: err,
	})
}
