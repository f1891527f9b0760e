package quota

import (
	"context"
	"slices"
	"time"
)

// advance returns once a round that began after the call has ended, or on cancel.
// It is called with mu held, which it may release meanwhile.
func (g *Gate) advance(cancel <-chan struct{}) {
	if g.table.store == nil {
		g.order()
		g.settle(g.step(&g.record, nil, g.waiters, g.table.now()), len(g.waiters), false)
		return
	}
	seen := g.rounds
	select {
	case g.turn <- struct{}{}:
	default:
		g.mu.Unlock()
		select {
		case g.turn <- struct{}{}:
			g.mu.Lock()
		case <-cancel:
			g.mu.Lock()
			return
		}
	}
	for again := g.rounds == seen; again; {
		g.rounds++
		g.order()
		again = g.round()
	}
	<-g.turn
}

// order puts first those who have been sent most often. Only the start of a round may.
func (g *Gate) order() {
	if g.unordered {
		g.unordered = false
		slices.SortStableFunc(g.waiters, func(a, b *waiter) int { return b.resend - a.resend })
	}
}

// step applies reports to r, and makes a plan for each waiter whose wait is over.
// It returns when time alone could end another's.
func (g *Gate) step(r *record, reports []report, waiters []*waiter, now int64) (again int64) {
	rules := &g.table.rules
	r.tidy(g.owner, now)
	for _, rep := range reports {
		r.learn(&rep.stub, rep.outcome, rep.readings, rules, g.owner, now)
	}
	again = never
	var v verdict
	var judged *waiter
	for _, w := range waiters {
		if w.done {
			continue
		}
		if judged == nil || v.again == 0 || w.request != judged.request {
			v, judged = r.judge(w.request, rules, now), w
		}
		pause := time.Duration(v.until-now) * time.Microsecond
		switch {
		case v.again == 0:
			w.plan = plan{made: true, stub: r.take(w.request, v, rules, g.owner, now)}
		case v.until > 0 && pause > rules.MaxPause:
			w.plan = plan{made: true, pause: pause}
		case v.until > 0 && !w.deadline.IsZero() && time.Until(w.deadline) <= pause:
			w.plan = plan{made: true, pause: pause, err: context.DeadlineExceeded}
		default:
			w.paced, again = v.paced, min(again, v.again)
			if v.everyone && v.until == 0 {
				return again
			}
		}
	}
	return again
}

// settle carries out the plans of the first n waiters, and sets the timer for the
// rest. It reports whether a caller has left a place behind that must be given back.
func (g *Gate) settle(again int64, n int, degraded bool) (orphans bool) {
	over := 0
	for _, w := range g.waiters[:n] {
		switch {
		case w.plan.made && !w.done:
			w.plan.degraded = degraded
			g.dismiss(w)
		case w.plan.admits():
			g.reports, orphans = append(g.reports, report{stub: w.plan.stub}), true
		}
		if w.done {
			over++
		}
	}
	if over > 0 {
		g.waiters = slices.DeleteFunc(g.waiters, func(w *waiter) bool { return w.done })
	}
	if g.waiting == 0 || again == never {
		return orphans
	}
	sleep := time.Duration(again-g.table.now()) * time.Microsecond
	if g.timer == nil {
		g.timer = time.AfterFunc(sleep, g.wake)
	} else {
		g.timer.Reset(sleep)
	}
	return orphans
}

func (g *Gate) wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting > 0 {
		g.advance(nil)
	}
}
