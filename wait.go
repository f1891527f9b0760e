package weir

import (
	"context"
	"slices"
	"time"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

type waiter struct {
	priority int
	order    uint64
	maxQueue int
	start    time.Time
	latest   time.Time // the last moment at which an admission is of use
	nudges   uint64    // of all lines, when it last went to ask
	heldBy   policy.Limit
	wake     chan struct{}

	// Guarded by lines.mu.
	at        *place    // the place that holds it up, or nil before it has one
	places    []*place  // that one, and any others that it keeps
	keepUntil time.Time // for how long it keeps those others
	visited   uint32    // a bit for each entry in whose line it has stood
	displaced *place    // the place that a higher priority took from it
}

func (w *waiter) before(other *waiter) bool {
	return w.priority > other.priority || w.priority == other.priority && w.order < other.order
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// wait decides a request that may wait for its turn.
func (l *Limiter) wait(ctx context.Context, c *call, d *Decision) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	start, order, nudges := time.Now(), l.lines.arrivals.Add(1), l.lines.nudges.Load()
	asked := !l.lines.anyAhead(d.receipt.entries(), c.priority) || l.isPaidFor(ctx, c, d)
	if asked {
		if err := l.try(ctx, c, d); err != nil || d.Allowed {
			return err
		}
	}

	w := &waiter{
		priority: c.priority, order: order, maxQueue: c.maxQueue, nudges: nudges,
		start: start, latest: start.Add(min(c.maxWait, store.MaxWait)), wake: make(chan struct{}, 1),
	}
	if deadline, ok := ctx.Deadline(); ok {
		w.latest = earlier(w.latest, deadline.Add(-time.Nanosecond))
	}
	if c.since.IsZero() {
		c.since = start
	}
	c.forecast = true
	defer l.lines.leave(w, d) // after a panic too, or the line would never move again
	if asked && !l.lines.refused(w, d) {
		return nil
	}
	return l.waitInLine(ctx, c, d, w)
}

// isPaidFor reports whether the request is a retry that need not queue, since it
// shares an earlier attempt's charge. A peek shows that by admitting a cost for
// which there is no room.
func (l *Limiter) isPaidFor(ctx context.Context, c *call, d *Decision) bool {
	if c.idempotency == nil {
		return false
	}
	defer d.clear()
	d.receipt.id = newID()
	err := l.ask(ctx, &call{peek: true, idempotency: c.idempotency}, d, enforced)
	return err == nil && d.Allowed && slices.ContainsFunc(d.receipt.entries(), func(e entry) bool {
		return e.verdict == fits && e.result.Used+e.charge.Cost > e.charge.Limit.Capacity()
	})
}

// waitInLine asks the store each time that it is w's turn.
func (l *Limiter) waitInLine(ctx context.Context, c *call, d *Decision, w *waiter) error {
	var timer *time.Timer
	defer func() {
		if timer != nil {
			timer.Stop()
			d.Waited, c.heldBy = time.Since(w.start), w.heldBy
		}
	}()
	for {
		pause, state := l.lines.turn(w, d)
		switch state {
		case turnedAway:
			return nil
		case mayAsk:
			d.clear()
			c.storeErr = nil
			if err := l.try(ctx, c, d); err != nil || d.Allowed || !l.lines.refused(w, d) {
				return err
			}
		case mustSleep:
			if timer != nil {
				timer.Reset(pause)
			} else if timer = time.NewTimer(pause); c.observed {
				l.beginWait(ctx, c, d, w)
			}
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
