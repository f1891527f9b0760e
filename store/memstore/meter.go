package memstore

import (
	"time"

	"github.com/weirkit/weir/internal/exact"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// The store's bounds, in microseconds like every time in this package.
const (
	maxWait        = int64(store.MaxWait / time.Microsecond)
	maxLate        = int64(store.MaxLate / time.Microsecond)
	bucketMarkLife = int64(store.BucketMarkLife / time.Microsecond)
)

// A meter is the state of a counter that needs no list. One of the three types
// below gives its fields their meaning.
type meter struct{ level, credit, at, rate int64 }

// copy goes field by field: a wide load of fields that were just stored one at a
// time stalls the processor.
func (m *meter) copy(from *meter) {
	m.level, m.credit, m.at, m.rate = from.level, from.credit, from.at, from.rate
}

// A tokenBucket has level tokens missing at the time at, less credit/period of
// a token that has already come back. It refills at rate tokens a period; a
// negative rate does so in steps.
type tokenBucket meter

func bucketRate(l policy.Limit) int64 {
	if l.IsStepped() {
		return -l.Quota()
	}
	return l.Quota()
}

func (b *tokenBucket) refill(period, now int64) {
	if now <= b.at {
		return
	}
	var gained int64
	if b.rate < 0 {
		gained, _ = exact.MulAddDiv(exact.FloorDiv(now, period)-exact.FloorDiv(b.at, period), -b.rate, 0, 1)
	} else {
		gained, b.credit = exact.MulAddDiv(now-b.at, b.rate, b.credit, period)
	}
	b.at = now
	b.add(-gained)
}

func (b *tokenBucket) add(n int64) {
	if b.level = min(b.level+n, store.MaxUsed); b.level <= 0 {
		b.level, b.credit = 0, 0
	}
}

// timeOf returns when n more tokens will have come back, for n > 0.
func (b *tokenBucket) timeOf(n, period int64) int64 {
	if b.rate < 0 {
		span, _ := exact.MulAddDiv(exact.CeilDiv(n, -b.rate), period, 0, 1)
		return exact.FloorDiv(b.at, period)*period + min(span, maxWait+period)
	}
	span, _ := exact.MulAddDiv(n-1, period, period-b.credit+b.rate-1, b.rate)
	return b.at + min(span, maxWait)
}

func (b *tokenBucket) wait(l policy.Limit, cost, period, now int64) time.Duration {
	if short := b.level + cost - l.Capacity(); short > 0 {
		return micros(b.timeOf(short, period) - now)
	}
	return 0
}

func (b *tokenBucket) fullAt(period int64) int64 {
	if b.level == 0 {
		return b.at
	}
	return b.timeOf(b.level, period)
}

func (b *tokenBucket) decide(q *question, r *store.Result) (expires int64) {
	l := q.limit
	period := l.Period().Duration().Microseconds()
	b.refill(period, q.now)
	if r.Wait = b.wait(l, q.cost, period, q.now); r.Wait == 0 && q.commit {
		b.level += q.cost
		b.rate = bucketRate(l)
		r.Mark.Until = b.at + bucketMarkLife
		if q.forecast {
			r.Next = b.wait(l, q.cost, period, q.now)
		}
	}
	expires = b.fullAt(period)
	if r.Used = b.level; b.level > 0 {
		r.Reset = micros(expires - q.now)
	}
	return expires
}

// A leakyBucket is next due at the time level, which is credit/rate of a
// microsecond later than exact. It was last written at the time at.
type leakyBucket meter

func (b *leakyBucket) decide(q *question, r *store.Result) (expires int64) {
	at := max(b.at, q.now)
	switch {
	case at < b.level:
		r.Wait = micros(b.level - q.now)
		r.Reset = r.Wait
	case q.commit:
		b.admit(q, at)
		r.Mark.Until = b.level
		if b.level > at {
			r.Reset = micros(b.level - q.now)
		}
		if q.forecast {
			r.Next = r.Reset
		}
	}
	return max(b.level, at) + maxLate
}

func (b *leakyBucket) admit(q *question, at int64) {
	rate := q.limit.Quota()
	if at-b.level > min(q.waited, store.MaxLate).Microseconds() {
		b.level, b.credit = at, 0
	}
	if rate != b.rate {
		b.credit = 0
	}
	span, rest := exact.MulAddDiv(q.cost, q.limit.Period().Duration().Microseconds(), rate-1-b.credit, rate)
	if span >= maxWait {
		span, rest = maxWait, rate-1
	}
	*b = leakyBucket{level: b.level + span, credit: rate - 1 - rest, at: at, rate: rate}
}

// A fixedWindow has level used in the window that ends at the time at.
type fixedWindow meter

func (w *fixedWindow) advance(per policy.Period, now int64) {
	if now >= w.at {
		_, end := per.Window(time.UnixMicro(now))
		*w = fixedWindow{at: end.UnixMicro()}
	}
}

func (w *fixedWindow) decide(q *question, r *store.Result) (expires int64) {
	if q.now >= w.at {
		w.advance(q.limit.Period(), q.now)
	}
	r.Reset = micros(w.at - q.now)
	room := q.limit.Quota() - w.level - q.cost
	switch {
	case room < 0:
		r.Wait = r.Reset
	case q.commit:
		w.level += q.cost
		r.Mark.Until = w.at
		if q.forecast && room < q.cost {
			r.Next = r.Reset
		}
	}
	r.Used = w.level
	return w.at
}

func (w *fixedWindow) add(n int64) { w.level = min(max(w.level+n, 0), store.MaxUsed) }

// freshMeter returns the state of a counter that has never been charged.
func freshMeter(l policy.Limit, now int64) meter {
	if l.Algorithm() == policy.AlgorithmLeakyBucket {
		return meter{level: now - maxLate - 1, at: now}
	}
	return meter{at: now, rate: bucketRate(l)}
}
