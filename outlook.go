package weir

import (
	"time"

	"github.com/weirkit/weir/internal/exact"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// Another process may give something back, and tells no one. So the first in
// line asks again before its time: now and then during a long wait, and often
// for a concurrency limit, whose places come back at no known time.
const (
	minRecheck   = 5 * time.Second
	minLeasePoll = 5 * time.Millisecond
	maxLeasePoll = 250 * time.Millisecond
)

// An outlook is what the store last said of a line's counter. The zero outlook
// knows nothing.
type outlook struct {
	charge  policy.Charge // the charge that it was said of
	due     time.Time     // when that charge fits
	recheck time.Time     // when to ask again, no later than due
	room    int64         // the most that can be available at due
	used    int64
}

// learn sets the line's outlook from the store's answer to p's waiter.
func (p *place) learn(e *entry, now time.Time) {
	if e.verdict == unknown || p.nudges != p.line.nudges {
		p.line.outlook = outlook{} // the answer may be older than what was given back
		return
	}
	l, wait := p.charge.Limit, max(e.result.Wait, e.result.Next)
	o := outlook{charge: p.charge, due: now.Add(wait), room: p.charge.Cost, used: e.result.Used}
	o.recheck = now.Add(min(wait, max((wait/4).Truncate(time.Second), minRecheck)))
	if wait == 0 {
		o.room = max(l.Capacity()-o.used, 0) + 1
	}
	switch {
	case l.Algorithm() == policy.AlgorithmConcurrency:
		o.due = now
		o.recheck = now.Add(min(wait, max(now.Sub(p.waiter.start)/10, minLeasePoll), maxLeasePoll))
	case l.Algorithm() == policy.AlgorithmLeakyBucket:
		o.recheck = o.due
	case l.Algorithm() == policy.AlgorithmTokenBucket && !l.IsStepped():
	case wait == 0 || l.IsStepped():
		o.room += l.Quota() - 1
	default:
		o.room = l.Quota()
	}
	p.line.outlook = o
}

// covers reports whether what is known holds for a cost on c's limit.
func (o *outlook) covers(c policy.Charge) bool {
	known := o.charge.Limit
	if c.Limit.Algorithm() == policy.AlgorithmLeakyBucket {
		return !o.due.IsZero()
	}
	return c.Cost >= o.charge.Cost && c.Limit.Quota() == known.Quota() && c.Limit.Capacity() == known.Capacity() && !o.due.IsZero()
}

// askAt returns when p's waiter should ask the store. Until it is first in line,
// that is no sooner than it gives up.
func (p *place) askAt() time.Time {
	switch o := &p.line.outlook; {
	case p.line.first() != p:
		return p.waiter.latest.Add(time.Nanosecond)
	case o.covers(p.charge):
		return o.recheck
	}
	return time.Time{}
}

// due returns the earliest that p's turn can come, if no one ahead gives up.
func (p *place) due(now time.Time) time.Time {
	ahead := p.line.weightAhead(p.waiter)
	o, l := &p.line.outlook, p.charge.Limit
	all := policy.Charge{Limit: l, Cost: min(ahead, store.MaxUsed) + p.charge.Cost}
	if !o.covers(all) {
		return now
	}
	period := l.Period().Duration()
	if l.Period().Unit() != 0 {
		period -= period / 10 // February, or a day that daylight saving shortens
	}
	var span int64
	switch short := max(all.Cost-o.room, 0); {
	case l.Algorithm() == policy.AlgorithmConcurrency || l.Quota() == 0:
	case l.Algorithm() == policy.AlgorithmLeakyBucket:
		span = ahead
	case l.Algorithm() == policy.AlgorithmTokenBucket && !l.IsStepped():
		span, _ = exact.MulAddDiv(short, int64(period), 0, l.Quota())
	default:
		span, _ = exact.MulAddDiv(exact.CeilDiv(short, l.Quota()), int64(period), 0, 1)
	}
	return later(now, o.due.Add(min(time.Duration(span), store.MaxWait)))
}

// refuse writes into d that p's counter turned the request away.
func (p *place) refuse(d *Decision, wait time.Duration) {
	e := &d.receipt.entries()[p.entry]
	if p.charge.Limit.Algorithm() == policy.AlgorithmConcurrency {
		wait = time.Second
	}
	if e.verdict != refused {
		e.result = store.Result{Used: p.line.outlook.used}
	}
	e.verdict, e.result.Wait = refused, max(wait, time.Microsecond)
	e.result.Reset = max(e.result.Reset, e.result.Wait)
	d.RetryAfter = max(e.retryAfter(), certainWait(d.receipt.entries()))
}
