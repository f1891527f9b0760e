package weir

import (
	"context"
	"time"
)

// wait decides a request that may wait for its turn.
func (l *Limiter) wait(ctx context.Context, c *call, d *Decision) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	start := time.Now()
	order := l.lines.arrivals.Add(1)
	asked := !l.lines.anyAhead(d.receipt.entries(), c.priority)
	if asked {
		if err := l.try(ctx, c, d); err != nil || d.Allowed {
			return err
		}
	}

	w := newWaiter(c, order, start)
	if deadline, ok := ctx.Deadline(); ok {
		w.latest = earlier(w.latest, deadline.Add(-time.Nanosecond))
	}
	if c.since.IsZero() {
		c.since = start
	}
	c.forecast = true
	err := l.waitInLine(ctx, c, d, w, asked)
	l.lines.leave(w, d)
	if w.slept {
		d.Waited, c.heldBy = time.Since(start), w.heldBy
	}
	return err
}

// waitInLine asks the store each time that it is w's turn. asked says that d
// holds a refusal from the store.
func (l *Limiter) waitInLine(ctx context.Context, c *call, d *Decision, w *waiter, asked bool) error {
	timer := time.NewTimer(Forever)
	defer timer.Stop()
	if !l.lines.join(w, d, asked) {
		return nil
	}
	for {
		pause, state := l.lines.turn(w, d)
		switch state {
		case turnedAway:
			return nil
		case mayAsk:
			d.clear()
			c.storeErr = nil
			if err := l.try(ctx, c, d); err != nil || d.Allowed || !l.lines.join(w, d, true) {
				return err
			}
		case mustSleep:
			if !w.slept && c.observed {
				l.beginWait(ctx, c, d, w)
			}
			w.slept = true
			timer.Reset(pause)
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-w.wake:
			case <-timer.C:
			}
		}
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
