package weir

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirkit/weir/policy"
)

// lines holds a limiter's waiters, in a line for each counter that has refused
// one. Only a waiter with no one ahead on any of its counters asks the store.
//
// A request with several charges stands in the line of the counter that holds it
// up longest, so that one customer who is out of quota does not block the line
// of a limit that all customers share.
type lines struct {
	arrivals   atomic.Uint64
	nudges     atomic.Uint64 // on any counter, with a line or not
	waiters    atomic.Int64  // written under mu
	maxWaiters int

	mu        sync.Mutex
	byCounter map[counter]*line
}

// anyAhead reports whether a newcomer with these charges has anyone to wait behind.
func (ls *lines) anyAhead(entries []entry, priority int) bool {
	if ls.waiters.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range entries {
		if ln := ls.byCounter[counterOf(&entries[i].charge)]; ln != nil && ln.first().waiter.priority >= priority {
			return true
		}
	}
	return false
}

// refused puts w in the line of the counter that holds it up longest in d. If it
// cannot wait there, refused says why in d and returns false.
func (ls *lines) refused(w *waiter, d *Decision) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if w.displaced != nil {
		return true // turn will say so
	}
	now, entries := time.Now(), d.receipt.entries()
	p := ls.placeFor(w, entries, d.blocker())
	isNew := p.element == nil
	p.learn(&entries[p.entry], now)
	if !ls.stand(p, d, later(p.due(now), now.Add(certainWait(entries))), now) {
		return false
	}
	if isNew && ls.nudges.Load() != w.nudges {
		p.line.outlook = outlook{} // what was given back meanwhile may have been here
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

// stand makes p the place at which its waiter waits until due. If that is too
// late or there is no room, it writes the refusal into d and returns false.
func (ls *lines) stand(p *place, d *Decision, due, now time.Time) bool {
	w := p.waiter
	// A waiter that is passed from line to line would starve, as each fills up
	// while it stands in the other. So once it is back where it has been, it keeps
	// its other places too: until a time that is known, and no further off than it
	// has waited already.
	w.keepUntil = now
	if w.visited&(1<<p.entry) != 0 && due.Sub(now) <= now.Sub(w.start) {
		w.keepUntil = due
	}
	inTime := !due.After(w.latest)
	if d.Overflow = inTime && p.element == nil && !ls.makeRoom(p); d.Overflow || !inTime {
		p.refuse(d, due.Sub(now))
		return false
	}
	if p.element == nil {
		ls.insert(p)
	}
	w.at, w.heldBy = p, p.charge.Limit
	return true
}

// placeFor returns w's place on the counter of e, which may not be in its line yet.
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

// slowest returns w's place in the slowest of its lines that have someone before
// it, or nil.
func (ls *lines) slowest(w *waiter, entries []entry, now time.Time) (slowest *place) {
	for i := range entries {
		if ln := ls.byCounter[counterOf(&entries[i].charge)]; ln != nil && ln.first().waiter.before(w) {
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
	w, ln := p.waiter, p.line
	if (w.maxQueue == 0 || ln.length < w.maxQueue) && (len(w.places) > 0 || ls.waiters.Load() < int64(ls.maxWaiters)) {
		return true
	}
	if ln.length == 0 || ln.last().waiter.priority >= w.priority {
		return false
	}
	last := ln.last()
	last.waiter.displaced = last
	ls.leaveAllBut(last.waiter, nil)
	last.waiter.signal()
	return true
}

func (ls *lines) insert(p *place) {
	if ls.byCounter == nil {
		ls.byCounter = map[counter]*line{}
	}
	ls.byCounter[p.line.counter] = p.line
	p.line.add(p)
	w := p.waiter
	w.visited |= 1 << p.entry
	if w.places = append(w.places, p); len(w.places) == 1 {
		ls.waiters.Add(1)
	}
}

// leaveAllBut takes w out of each of its lines but that of keep, which may be nil.
func (ls *lines) leaveAllBut(w *waiter, keep *place) {
	if keep == nil && len(w.places) > 0 {
		ls.waiters.Add(-1)
	}
	w.places = slices.DeleteFunc(w.places, func(p *place) bool {
		if p == keep {
			return false
		}
		ln := p.line
		wasFirst := ln.first() == p
		if ln.remove(p); ln.length == 0 {
			delete(ls.byCounter, ln.counter)
		} else if wasFirst {
			ln.first().waiter.signal()
		}
		return true
	})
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
	if w.at == nil || !w.at.askAt().After(now) {
		p := ls.slowest(w, d.receipt.entries(), now)
		if p == nil {
			w.nudges = ls.nudges.Load()
			for _, p := range w.places {
				p.nudges = p.line.nudges
			}
			return 0, mayAsk
		}
		if !ls.stand(p, d, p.due(now), now) {
			return 0, turnedAway
		}
	}
	p := w.at
	if !now.Before(w.latest) || p.line.first() == p && p.due(now).After(w.latest) {
		p.refuse(d, p.due(now).Sub(now))
		return 0, turnedAway
	}
	next := earlier(p.askAt(), w.latest)
	if !now.Before(w.keepUntil) {
		ls.leaveAllBut(w, p)
	} else if len(w.places) > 1 {
		next = earlier(next, w.keepUntil)
	}
	return next.Sub(now), mustSleep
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
	ls.leaveAllBut(w, nil)
}

// nudge makes the first waiter on each of these counters ask again, because
// something was given back.
func (ls *lines) nudge(entries []entry) {
	ls.nudges.Add(1)
	if ls.waiters.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range entries {
		if ln := ls.byCounter[counterOf(&entries[i].charge)]; ln != nil {
			ln.nudges++
			ln.outlook = outlook{}
			ln.first().waiter.signal()
		}
	}
}
