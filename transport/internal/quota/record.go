// Package quota keeps what a provider has said of its quotas, and holds requests
// back by it.
//
// All that is known of one quota key is a record. The rules are functions of a
// record and a time, with no I/O (admit.go, learn.go, pace.go). A [Gate] runs
// them for the requests of one process, and shares the record with other
// processes as a note in the store.
package quota

import (
	"slices"
	"time"
)

// Times and spans in a record are microseconds on the store's clock.
const (
	second = int64(time.Second / time.Microsecond)

	// flightLife is how long a silent process's requests count as in flight.
	flightLife = 10 * second
	// idleLife is how long a record outlasts its last use and its last wait.
	idleLife = 600 * second

	maxQuotas = 16
	maxRoutes = 32
)

// A Scope says which requests a quota governs.
type Scope uint8

const (
	// General governs every request on the key.
	General Scope = iota
	// Wide governs the routes that have reported it, and those not yet heard from.
	Wide
	// Apart governs only the routes that have reported it.
	Apart
	// Main is like Wide, but is known to govern a new route, where Wide is a guess.
	Main
)

// A set has a bit for each index of record.quotas.
type set uint32

const (
	// newRoute stands for the quotas of a route that has not been heard from.
	newRoute   set = 1 << maxQuotas
	everything     = ^set(0)
)

type record struct {
	sent    int64 // how many requests were tracked; it numbers the tickets
	active  int64 // the last use, to the minute
	heard   int64 // up to enoughHeard
	probeAt int64 // when the last lone request left to find something out

	pauseUntil int64
	refusedAt  int64 // the value of sent at the last refusal that was acted on
	window     int64 // after a pause, how many may be in flight; otherwise 0
	resumedAt  int64 // when the first request left after the pause, or 0

	pace    pace
	quotas  []quota
	routes  []route // oldest first
	flights []flight
}

type quota struct {
	id    uint32
	scope Scope
	limit int64 // 0 if the provider does not say
	cost  int64 // the estimate of what a request uses, at least 1
	// fullAfter is the shortest rest that took the quota from spent to full, or 0.
	fullAfter int64
	refill    refill
	newest    int64 // the highest ticket that has reported it
	misses    int64 // answers in a row that have not, since it reset
	// marks is empty in a free slot.
	marks  [2]mark
	nMarks int
}

// A mark is the lowest reading in a run of responses.
//
// Responses come out of order, so the latest need not be the truth. But a
// request that left after a whole run had arrived was counted after all of it,
// and its reading replaces that run. The lowest of the marks that stand, less
// what is in flight, is therefore never more than the provider has left.
type mark struct {
	remaining int64
	at        int64
	resetAt   int64
	sent      int64 // record.sent when the last response of the run arrived
}

type route struct {
	id     uint32
	quotas set
}

// A flight counts one process's unanswered requests on one set of quotas.
type flight struct {
	owner  uint32
	quotas set
	count  int64
	until  int64
}

func (q *quota) live() []mark { return q.marks[:q.nMarks] }

// resetAt returns when the last of q's marks stops holding.
func (q *quota) resetAt() (at int64) {
	for _, m := range q.live() {
		at = max(at, m.resetAt)
	}
	return at
}

// users returns the flights that count against the ith quota.
func (r *record) users(i int) set {
	if r.quotas[i].scope == General {
		return everything
	}
	return 1<<i | newRoute
}

// copyFrom makes r equal to from, in r's own memory.
func (r *record) copyFrom(from *record) {
	quotas, routes, flights := r.quotas[:0], r.routes[:0], r.flights[:0]
	*r = *from
	r.quotas, r.routes, r.flights = append(quotas, from.quotas...), append(routes, from.routes...), append(flights, from.flights...)
}

// expiry returns when the record is of no more use.
func (r *record) expiry() int64 {
	last := max(r.active, r.pauseUntil)
	for i := range r.quotas {
		last = max(last, r.quotas[i].resetAt())
	}
	return last + idleLife
}

// tidy renews owner's flights, writes off those of processes that have gone
// silent, and forgets everything else if the record has expired.
func (r *record) tidy(owner uint32, now int64) {
	if now-r.active > 60*second {
		if now > r.expiry() {
			*r = record{sent: r.sent, flights: r.flights}
		}
		r.active = now
	}
	for i := len(r.flights) - 1; i >= 0; i-- {
		switch f := &r.flights[i]; {
		case f.until-now > flightLife/2:
		case f.owner == owner:
			f.until = now + flightLife
		case f.until <= now:
			r.writeOff(f.quotas, f.count)
			r.flights = slices.Delete(r.flights, i, i+1)
		}
	}
}

// adopt replaces owner's flights with those in from. A process knows its own
// best: the store may have lost them, or missed an update.
func (r *record) adopt(owner uint32, from *record) {
	r.flights = slices.DeleteFunc(r.flights, func(f flight) bool { return f.owner == owner })
	for _, f := range from.flights {
		if f.owner == owner {
			r.flights = append(r.flights, f)
		}
	}
}

func (r *record) inFlight(on set) (n int64) {
	for _, f := range r.flights {
		if on == everything || f.quotas&on != 0 {
			n += f.count
		}
	}
	return n
}

func (r *record) fly(owner uint32, quotas set, n, now int64) {
	for i := range r.flights {
		if f := &r.flights[i]; f.owner == owner && f.quotas == quotas {
			if f.count += n; f.count <= 0 { // their order means nothing
				last := len(r.flights) - 1
				*f, r.flights = r.flights[last], r.flights[:last]
			}
			return
		}
	}
	if n > 0 {
		r.flights = append(r.flights, flight{owner: owner, quotas: quotas, count: n, until: now + flightLife})
	}
}

func (r *record) quotasOf(id uint32) set {
	for _, rt := range r.routes {
		if rt.id == id {
			return rt.quotas
		}
	}
	return newRoute
}

func (r *record) setRoute(id uint32, quotas set) {
	for i := range r.routes {
		if r.routes[i].id == id {
			r.routes[i].quotas = quotas
			return
		}
	}
	if len(r.routes) == maxRoutes {
		r.routes = slices.Delete(r.routes, 0, 1)
	}
	r.routes = append(r.routes, route{id, quotas})
}

// Hash names a quota or a route in a record. It is part of the stored format:
// 32-bit FNV-1a, of the parts with a zero byte after each.
func Hash(parts ...string) uint32 {
	const prime = 16777619
	h := uint32(2166136261)
	for _, part := range parts {
		for i := range len(part) {
			h = (h ^ uint32(part[i])) * prime
		}
		h *= prime
	}
	return h
}
