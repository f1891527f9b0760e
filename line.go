package weir

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// lines holds a limiter's waiters, in a line for each counter that has refused
// one. Only a waiter at the front asks the store.
//
// A request with several charges stands in the line of the counter that holds it
// up longest, so that one customer who is out of quota does not block the line
// of a limit that all customers share.
type lines struct {
	arrivals   atomic.Uint64
	waiters    atomic.Int64 // written under mu
	maxWaiters int

	mu        sync.Mutex
	byCounter map[counter]*line
}

type counter struct{ limit, key string }

func counterOf(c *policy.Charge) counter { return counter{c.Limit.ID(), c.Key} }

type line struct {
	counter counter
	places  list.List // of *place, by priority and then arrival
	cost    int64     // of all places; it may wrap around, and is then ignored
	outlook outlook
	nudges  uint64
}

// A place is a waiter's spot in one line.
type place struct {
	waiter  *waiter
	line    *line
	element *list.Element
	entry   int           // the position of the waiter's charge on this counter
	charge  policy.Charge // with the cost of all its charges on this counter
	nudges  uint64        // the line's, when the waiter last went to ask
}

type waiter struct {
	priority int
	order    uint64
	maxQueue int
	start    time.Time
	latest   time.Time // the last moment at which an admission is of use
	wake     chan struct{}
	slept    bool
	heldBy   policy.Limit // of the line that it joined last

	// Guarded by lines.mu.
	places    []*place
	visited   uint32 // a bit for each entry in whose line it has stood
	displaced *place // the place that a higher priority took from it
}

func newWaiter(c *call, order uint64, start time.Time) *waiter {
	return &waiter{
		priority: c.priority, order: order, maxQueue: c.maxQueue,
		start: start, latest: start.Add(min(c.maxWait, store.MaxWait)),
		wake: make(chan struct{}, 1),
	}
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

func placeAt(e *list.Element) *place { return e.Value.(*place) }

// anyAhead reports whether a newcomer with these charges has anyone to wait behind.
func (ls *lines) anyAhead(entries []entry, priority int) bool {
	if ls.waiters.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range entries {
		if ln := ls.byCounter[counterOf(&entries[i].charge)]; ln != nil && placeAt(ln.places.Front()).waiter.priority >= priority {
			return true
		}
	}
	return false
}

// join puts w in line: that of the counter which refused it if it has asked the
// store, and otherwise the slowest that exists for its charges. If the turn
// would come too late or there is no room, it writes the refusal into d and
// returns false.
func (ls *lines) join(w *waiter, d *Decision, asked bool) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now, entries := time.Now(), d.receipt.entries()
	if w.displaced != nil {
		return true // turn will say so
	}
	var p *place
	if asked {
		p = ls.placeFor(w, entries, d.blocker())
		p.learn(&entries[p.entry], now)
	} else if p = ls.slowest(w, entries, now); p == nil {
		return true // the line has gone
	}
	due := p.due(now)
	if asked {
		due = later(due, now.Add(certainWait(entries)))
	}
	if due.After(w.latest) {
		p.refuse(d, due.Sub(now))
		return false
	}
	if p.element != nil {
		return true
	}
	// A waiter that is passed from line to line would starve, as each fills up
	// while it stands in the other. So once it is back where it has been, it keeps
	// its other places too, unless it would hold them for longer than it has waited.
	var left []*place
	if w.visited&(1<<p.entry) == 0 || due.Sub(now) > now.Sub(w.start) {
		left = slices.Clone(w.places)
	}
	if !ls.makeRoom(p) {
		d.Overflow = true
		p.refuse(d, due.Sub(now))
		return false
	}
	ls.insert(p)
	for _, old := range left {
		ls.remove(old)
	}
	return true
}

// certainWait returns the longest wait of a refusal that no release can shorten.
func certainWait(entries []entry) (wait time.Duration) {
	for i := range entries {
		if entries[i].charge.Limit.Algorithm() != policy.AlgorithmConcurrency {
			wait = max(wait, entries[i].result.Wait)
		}
	}
	return wait
}

// placeFor returns w's place on the counter of e, which is not in its line yet
// if it has no element.
func (ls *lines) placeFor(w *waiter, entries []entry, e *entry) *place {
	c := counterOf(&e.charge)
	for _, p := range w.places {
		if p.line.counter == c {
			return p
		}
	}
	p := &place{waiter: w, line: ls.byCounter[c], charge: e.charge}
	for &entries[p.entry] != e {
		p.entry++
	}
	p.charge.Cost = costOn(entries, &e.charge)
	if p.line == nil {
		p.line = &line{counter: c}
	}
	p.nudges = p.line.nudges
	return p
}

func (ls *lines) slowest(w *waiter, entries []entry, now time.Time) (slowest *place) {
	for i := range entries {
		if ln := ls.byCounter[counterOf(&entries[i].charge)]; ln != nil && placeAt(ln.places.Front()).waiter.before(w) {
			if p := ls.placeFor(w, entries, &entries[i]); slowest == nil || p.due(now).After(slowest.due(now)) {
				slowest = p
			}
		}
	}
	return slowest
}

// makeRoom reports whether p fits its line and the limiter, if need be by
// displacing the last waiter of its line.
func (ls *lines) makeRoom(p *place) bool {
	w, places := p.waiter, &p.line.places
	if (w.maxQueue == 0 || places.Len() < w.maxQueue) && (len(w.places) > 0 || ls.waiters.Load() < int64(ls.maxWaiters)) {
		return true
	}
	if places.Len() == 0 || placeAt(places.Back()).waiter.priority >= w.priority {
		return false
	}
	last := placeAt(places.Back())
	last.waiter.displaced = last
	ls.removeAll(last.waiter)
	last.waiter.signal()
	return true
}

// predecessor returns the element that p belongs after, or nil, and the cost of
// the places up to and including it.
func (p *place) predecessor() (*list.Element, int64) {
	if front := p.line.places.Front(); front == nil || !placeAt(front).waiter.before(p.waiter) {
		return nil, 0
	}
	e, cost := p.line.places.Back(), p.line.cost
	for ; !placeAt(e).waiter.before(p.waiter); e = e.Prev() {
		cost -= placeAt(e).charge.Cost
	}
	return e, max(cost, 0)
}

func (ls *lines) insert(p *place) {
	w, ln := p.waiter, p.line
	if after, _ := p.predecessor(); after != nil {
		p.element = ln.places.InsertAfter(p, after)
	} else {
		p.element = ln.places.PushFront(p)
	}
	if ls.byCounter == nil {
		ls.byCounter = map[counter]*line{}
	}
	ls.byCounter[ln.counter] = ln
	ln.cost += p.charge.Cost
	w.visited, w.heldBy = w.visited|1<<p.entry, p.charge.Limit
	if w.places = append(w.places, p); len(w.places) == 1 {
		ls.waiters.Add(1)
	}
}

func (ls *lines) remove(p *place) {
	w, ln := p.waiter, p.line
	wasFirst := ln.places.Front() == p.element
	ln.places.Remove(p.element)
	ln.cost -= p.charge.Cost
	if front := ln.places.Front(); front == nil {
		delete(ls.byCounter, ln.counter)
	} else if wasFirst {
		placeAt(front).waiter.signal()
	}
	if w.places = slices.DeleteFunc(w.places, func(q *place) bool { return q == p }); len(w.places) == 0 {
		ls.waiters.Add(-1)
	}
}

func (ls *lines) removeAll(w *waiter) {
	for len(w.places) > 0 {
		ls.remove(w.places[0])
	}
}

type turnState uint8

const (
	mayAsk turnState = iota
	mustSleep
	turnedAway
)

// turn says what w does next. For turnedAway it writes the refusal into d.
func (ls *lines) turn(w *waiter, d *Decision) (pause time.Duration, state turnState) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now := time.Now()
	if p := w.displaced; p != nil {
		d.Overflow = true
		p.refuse(d, p.due(now).Sub(now))
		return 0, turnedAway
	}
	next := now
	for _, p := range w.places {
		first := p.line.places.Front() == p.element
		askAt := w.latest
		if first {
			askAt = p.line.outlook.askAt(p.charge)
		}
		if first && !askAt.After(now) {
			continue
		}
		if !now.Before(w.latest) || first && p.due(now).After(w.latest) {
			p.refuse(d, p.due(now).Sub(now))
			return 0, turnedAway
		}
		next = later(next, earlier(askAt, w.latest))
	}
	if next.After(now) {
		return next.Sub(now), mustSleep
	}
	for _, p := range w.places {
		p.nudges = p.line.nudges
	}
	return 0, mayAsk
}

// leave takes w out of its lines, and tells those behind it what its admission
// showed of their turn.
func (ls *lines) leave(w *waiter, d *Decision) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if d.Allowed {
		now := time.Now()
		for _, p := range w.places {
			p.learn(&d.receipt.entries()[p.entry], now)
		}
	}
	ls.removeAll(w)
}

// nudge makes the first waiter on each of these counters ask again, because
// something was given back.
func (ls *lines) nudge(entries []entry) {
	if ls.waiters.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range entries {
		if ln := ls.byCounter[counterOf(&entries[i].charge)]; ln != nil {
			ln.nudges++
			ln.outlook = outlook{}
			placeAt(ln.places.Front()).waiter.signal()
		}
	}
}
