package quota

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weirkit/weir"
)

// A Gate lets one process's requests on one key go, in order of arrival. Retries
// go first, or the same requests would meet the end of the quota each time.
//
// Work is done in rounds. A round notes every response that has come, lets every
// waiter go that may, and writes the record once. So a crowd costs the store
// about as much as one request, and a process never races against itself.
type Gate struct {
	table *Table
	key   string
	owner uint32

	// turn is held for a round on a store, and guards note.
	turn chan struct{}
	note note

	mu        sync.Mutex
	users     int  // those who wait, or hold a ticket
	swept     bool // it has left the table
	record    record
	waiters   []*waiter // only a round removes any
	waiting   int       // of them, those who have not left
	unordered bool      // a retry has come since the last round
	reports   []report
	rounds    uint64 // begun
	timer     *time.Timer
}

type waiter struct {
	request  request
	resend   int // the attempts before this one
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

// Enter waits until a request on key may leave, and sets ticket. If the provider's pause is longer
// than the maximum or the context allows, it fails at once with a
// [*weir.LimitedError] that names the host. If it has to wait, it first calls beforeWait.
func (t *Table) Enter(ctx context.Context, key string, req *http.Request, resend int, ticket *Ticket, beforeWait func()) (Wait, error) {
	g := t.lock(key)
	g.users++
	if t.store == nil && g.waiting == 0 {
		now := t.now()
		g.record.tidy(g.owner, now)
		var route request
		unrouted := len(g.record.routes) == 0 // most providers have one quota for all
		if !unrouted {
			route = routeOf(req.Method, req.URL.Path)
		}
		if v := g.record.judge(route, &t.rules, now); v.again == 0 {
			*ticket = Ticket{gate: g, req: req, unrouted: unrouted}
			ticket.stub = g.record.take(route, v, &t.rules, g.owner, now)
			g.mu.Unlock()
			return Wait{}, nil
		}
	}
	defer g.mu.Unlock()
	p, wait := g.queue(ctx, &waiter{request: routeOf(req.Method, req.URL.Path), resend: resend}, beforeWait)
	if p.admits() {
		*ticket = Ticket{gate: g, req: req, stub: p.stub, Degraded: p.degraded}
		return wait, nil
	}
	g.users--
	if p.pause > 0 {
		p.err = &weir.LimitedError{Limit: req.URL.Host, RetryAt: time.Now().Add(p.pause), Err: p.err}
	}
	return wait, p.err
}

// queue is called with mu held, which it may release meanwhile.
func (g *Gate) queue(ctx context.Context, w *waiter, beforeWait func()) (plan, Wait) {
	w.deadline, _ = ctx.Deadline()
	g.waiters, g.unordered = append(g.waiters, w), g.unordered || w.resend > 0
	g.waiting++
	g.advance(ctx.Done())
	var wait Wait
	if !w.done {
		w.wake = make(chan struct{})
		wait = Wait{Start: time.Now(), Reason: weir.WaitHeader}
		g.mu.Unlock()
		beforeWait()
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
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
	g.mu.Lock()
	switch {
	case !t.stub.tracked && o.Kind != Refused && len(readings) == 0:
	case g.table.store != nil:
		g.reports = append(g.reports, report{t.stub, o, append([]Reading(nil), readings...)})
		g.advance(nil)
	default:
		g.learn(t, o, readings)
	}
	g.users--
	g.mu.Unlock()
}

// learn is a round for one response, where there is no store.
func (g *Gate) learn(t *Ticket, o Outcome, readings []Reading) {
	if t.unrouted && (len(g.record.routes) > 0 || slices.ContainsFunc(readings, func(r Reading) bool { return r.Scope != General })) {
		t.stub.route = routeOf(t.req.Method, t.req.URL.Path).Route
	}
	g.record.learn(&t.stub, o, readings, &g.table.rules, g.owner, g.table.now())
	if g.waiting > 0 {
		g.advance(nil)
	}
}

// Overtaken reports whether the provider has said to wait since the ticket was
// given.
func (t *Ticket) Overtaken(ctx context.Context) bool {
	g := t.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	g.advance(ctx.Done())
	return (!t.Degraded || g.table.onFailure != weir.FailAllow) && g.closed(routeOf(t.req.Method, t.req.URL.Path), g.table.now())
}

// closed is called with mu held.
func (g *Gate) closed(req request, now int64) bool {
	return g.record.judge(req, &g.table.rules, now).until > 0
}
