package quota

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirkit/weir"
)

// A Gate lets one process's requests on one key go, in order of arrival.
//
// Work is done in rounds. A round notes every response that has come, lets every
// waiter go that may, and writes the record once. So a crowd costs the store
// about as much as one request, and a process never races against itself.
type Gate struct {
	table *Table
	owner uint32
	users atomic.Int32

	// turn is held for a round on a store, and guards note.
	turn chan struct{}
	note note

	mu      sync.Mutex
	record  record
	waiters []*waiter // only a round removes any
	waiting int       // of them, those who have not left
	reports []report
	rounds  uint64 // begun
	timer   *time.Timer
}

type waiter struct {
	request  request
	deadline time.Time

	plan  plan // what the present round has in mind
	done  bool // the plan stands, or the caller has left
	paced bool
	wake  chan struct{}
}

// A plan ends a wait: with a stub, a pause that is too long, or an error.
type plan struct {
	made     bool
	stub     stub
	degraded bool
	pause    time.Duration
	err      error
}

func (p *plan) admits() bool { return p.made && p.pause == 0 && p.err == nil }

type report struct {
	stub     stub
	outcome  Outcome
	readings []Reading
}

// A Ticket is leave to send one request. Its holder must call [Ticket.Return].
type Ticket struct {
	// Degraded says that the store failed, and the failure rule decided.
	Degraded bool

	gate     *Gate
	req      *http.Request
	stub     stub
	unrouted bool // the stub has no route, since none was needed
}

// A Wait is the time that a request stood at a gate. The zero Wait is none.
type Wait struct {
	Start  time.Time
	Reason weir.WaitReason
}

// Enter waits until a request on key may leave. If the provider's pause is longer
// than the maximum or the context allows, it fails at once with a
// [*weir.LimitedError] that names the host.
func (t *Table) Enter(ctx context.Context, key string, req *http.Request) (Ticket, Wait, error) {
	g := t.gate(key)
	g.mu.Lock()
	if t.store == nil && g.waiting == 0 {
		now := t.now()
		g.record.tidy(g.owner, now)
		var route request
		unrouted := len(g.record.routes) == 0 // most providers have one quota for all
		if !unrouted {
			route = routeOf(req.Method, req.URL.Path)
		}
		if v := g.record.judge(route, &t.rules, now); v.again == 0 {
			s := g.record.take(route, v, &t.rules, g.owner, now)
			g.mu.Unlock()
			return Ticket{gate: g, req: req, stub: s, unrouted: unrouted}, Wait{}, nil
		}
	}
	p, wait := g.queue(ctx, routeOf(req.Method, req.URL.Path))
	if p.admits() {
		return Ticket{gate: g, req: req, stub: p.stub, Degraded: p.degraded}, wait, nil
	}
	g.users.Add(-1)
	if p.pause > 0 {
		p.err = &weir.LimitedError{Limit: req.URL.Host, RetryAt: time.Now().Add(p.pause), Err: p.err}
	}
	return Ticket{}, wait, p.err
}

// queue is called with mu held, and releases it.
func (g *Gate) queue(ctx context.Context, req request) (plan, Wait) {
	w := &waiter{request: req}
	w.deadline, _ = ctx.Deadline()
	g.waiters = append(g.waiters, w)
	g.waiting++
	g.advance(ctx.Done())
	var wait Wait
	if !w.done {
		w.wake = make(chan struct{})
		wait = Wait{Start: time.Now(), Reason: weir.WaitHeader}
		g.mu.Unlock()
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	if w.paced && !wait.Start.IsZero() {
		wait.Reason = weir.WaitPace
	}
	if !w.done {
		g.dismiss(w)
		return plan{err: ctx.Err()}, wait
	}
	return w.plan, wait
}

func (g *Gate) dismiss(w *waiter) {
	w.done = true
	if g.waiting--; g.waiting == 0 && g.timer != nil {
		g.timer.Stop()
	}
	if w.wake != nil {
		close(w.wake)
	}
}

// Return says what came of the request. When it returns, every process that
// shares the store can know.
func (t *Ticket) Return(o Outcome, readings []Reading) {
	g := t.gate
	defer g.users.Add(-1)
	if !t.stub.tracked && o.Kind != Refused && len(readings) == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.table.store != nil {
		g.reports = append(g.reports, report{t.stub, o, append([]Reading(nil), readings...)})
		g.advance(nil)
		return
	}
	if t.unrouted && (len(g.record.routes) > 0 || slices.ContainsFunc(readings, func(r Reading) bool { return r.Scope != General })) {
		t.stub.route = routeOf(t.req.Method, t.req.URL.Path).Route
	}
	g.record.learn(t.stub, o, readings, &g.table.rules, g.owner, g.table.now())
	if g.waiting > 0 {
		g.advance(nil)
	}
}

// Overtaken reports whether the provider has said to wait since the ticket was
// given.
func (t *Ticket) Overtaken(ctx context.Context) bool {
	g := t.gate
	g.mu.Lock()
	g.advance(ctx.Done())
	g.mu.Unlock()
	return (!t.Degraded || g.table.onFailure != weir.FailAllow) && g.closed(routeOf(t.req.Method, t.req.URL.Path), g.table.now())
}

func (g *Gate) closed(req request, now int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.record.judge(req, &g.table.rules, now).until > 0
}

// advance returns once a round that began after the call has ended, or on cancel.
// It is called with mu held, which it may release meanwhile.
func (g *Gate) advance(cancel <-chan struct{}) {
	if g.table.store == nil {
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
		again = g.round()
	}
	<-g.turn
}

// step applies reports to r, and makes a plan for each waiter whose wait is over.
// It returns when time alone could end another's.
func (g *Gate) step(r *record, reports []report, waiters []*waiter, now int64) (again int64) {
	rules := &g.table.rules
	r.tidy(g.owner, now)
	for _, rep := range reports {
		r.learn(rep.stub, rep.outcome, rep.readings, rules, g.owner, now)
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
