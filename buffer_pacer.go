package weir

import (
	"context"
	"time"

	"github.com/weirkit/weir/internal/exact"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

const (
	// drainTurn is the longest turn. A replica alone with a far store takes turns of
	// drainTrips round trips, up to a second, so that asking stays a small part.
	drainTurn  = 50 * time.Millisecond
	drainTrips = 40
	// drainCourtesy is how late a replica asks after a whole turn, so that another
	// can go first. Being within store.MaxLate, it costs none of the rate.
	drainCourtesy = 2 * time.Millisecond
	// A store that failed is asked again after a pause between these.
	drainLeastRetry = 50 * time.Millisecond
	drainMostRetry  = time.Second
)

// A drainDemand is what a buffer has ready for its sink.
type drainDemand struct {
	items     int
	since     time.Time     // when they began to wait
	batchTime time.Duration // how often the sink can take a batch
}

// A drainPacer says when a buffer's batches may leave.
//
// A round trip for each batch would cap the rate, so it charges the leaky bucket
// for a turn of many. That buys a span of the bucket's time which no other
// replica has, and in it each batch has a due time. A batch leaves no earlier than
// that, and its place is forfeited if it cannot leave within [store.MaxLate]. So
// whatever leaves in one second, on any replica, was due in 1.01 seconds.
type drainPacer struct {
	limiter   *Limiter
	limit     policy.Limit
	key       string
	onFailure FailureRule
	batch     int

	// The turn. The store's answer took time, so its end is known only to lie
	// between two times of our clock.
	left             int // items
	earliest, latest time.Time
	until            int64 // its end on the store's clock

	askAt    time.Time
	trip     time.Duration // the usual round trip; it falls at once and rises slowly
	timed    bool          // trip is set
	held     time.Duration // the turns since the last courtesy
	refusals int           // in a row
	retry    time.Duration // the pause after the store's last failure
	// pace is when the next batch is due by what has really left. It keeps this
	// replica in bounds when turns overlap: after a stall, or a change of store.
	pace time.Time
}

// next returns how many items must leave now, or else how long to pause. The
// error is the store's, and may come with either.
func (p *drainPacer) next(ctx context.Context, d drainDemand) (n int, pause time.Duration, err error) {
	now := time.Now()
	for p.left > 0 && p.lateness(now) > store.MaxLate {
		p.left = max(p.left-p.batch, 0)
	}
	if p.left > 0 {
		if pause = p.due().Sub(now); pause > 0 {
			return 0, pause, nil
		}
		return p.spend(now), 0, nil
	}
	if pause = p.askAt.Sub(now); pause > 0 {
		return 0, pause, nil
	}
	if err = p.ask(ctx, d); p.left == 0 {
		return 0, time.Until(p.askAt), err
	}
	if pause = time.Until(p.due()); pause > 0 {
		select {
		case <-ctx.Done():
			return 0, 0, err
		case <-time.After(pause):
		}
	}
	if now = time.Now(); p.lateness(now) > p.patience() {
		return 0, 0, err
	}
	return p.spend(now), 0, err
}

// lateness returns the most by which the next batch of the turn can be overdue.
func (p *drainPacer) lateness(now time.Time) time.Duration {
	return now.Sub(p.earliest) + p.span(p.left)
}

// patience returns how late the first batch of a turn may leave, after a slow
// answer. It is as late as cannot add a full batch to any second, so that a slow
// rate does not lose a long turn to a short delay.
func (p *drainPacer) patience() time.Duration {
	each := max(p.span(p.batch), 1)
	return ((time.Second+store.MaxLate)/each+1)*each - time.Second
}

// due returns when the next batch of the turn may leave.
func (p *drainPacer) due() time.Time { return later(p.latest.Add(-p.span(p.left)), p.pace) }

func (p *drainPacer) spend(now time.Time) int {
	n := min(p.left, p.batch)
	p.left -= n
	p.pace = later(p.pace, now.Add(-store.MaxLate)).Add(p.span(n))
	if p.left == 0 {
		p.askAt = later(p.askAt, p.pace.Add(-p.trip))
	}
	return n
}

// span returns the time that the rate allows for n items.
func (p *drainPacer) span(n int) time.Duration {
	span, _ := exact.MulAddDiv(int64(n), int64(p.limit.Period().Duration()), 0, p.limit.Quota())
	return min(time.Duration(span), store.MaxWait)
}

// size returns how many items to ask for: no more than are ready, than fit a turn,
// and than a slow sink can take before it forfeits what another replica could use.
func (p *drainPacer) size(d drainDemand) int {
	turn := drainTurn
	if p.refusals == 0 { // no other replica uses the time that asking takes
		turn = min(max(turn, drainTrips*p.trip), time.Second)
	}
	each := max(p.span(p.batch), 1)
	batches := max(turn/each, 1)
	if lag := d.batchTime - each; lag > 0 {
		batches = min(batches, 1+store.MaxLate/2/lag)
	}
	if int(batches) > d.items/p.batch {
		return d.items
	}
	return int(batches) * p.batch
}

// ask tries for a turn, and sets when to ask next. Each request is sent so as to
// arrive when the bucket is due, which gives a far replica the chance of a near one.
func (p *drainPacer) ask(ctx context.Context, demand drainDemand) error {
	var d Decision
	n, c := p.size(demand), call{since: demand.since, onFailure: p.onFailure}
	sent := time.Now()
	err := p.limiter.answer(ctx, []policy.Charge{p.limit.Charge(p.key, int64(n))}, &c, &d)
	received := time.Now()
	if err != nil {
		p.retry = min(max(2*p.retry, drainLeastRetry), drainMostRetry)
		p.askAt = received.Add(p.retry)
		return err
	}
	p.retry = 0
	var trip time.Duration
	if d.Degraded {
		sent = received // the time went on the store that failed
	} else {
		trip = p.timeTrip(received.Sub(sent))
	}
	if !d.Allowed {
		p.refusals++ // the longer a replica has waited, the sooner it asks
		p.askAt = sent.Add(d.RetryAfter + drainCourtesy/time.Duration(1+p.refusals))
		return c.storeErr
	}
	p.begin(n, &d.receipt.entries()[0].result, sent.Add(trip), received)
	p.askAt, p.refusals = p.earliest.Add(-trip), 0
	if p.held += p.span(n); p.held >= drainTurn {
		p.askAt, p.held = p.askAt.Add(drainCourtesy), 0
	}
	return c.storeErr
}

// timeTrip notes a round trip, and returns the part of it that was no stall.
func (p *drainPacer) timeTrip(took time.Duration) time.Duration {
	if !p.timed || took < p.trip {
		p.trip, p.timed = took, true
	}
	usual := p.trip
	p.trip += (took - usual) / 8
	return usual
}

// begin starts a turn of n items, which the store granted between two times.
func (p *drainPacer) begin(n int, r *store.Result, from, to time.Time) {
	earliest := from.Add(r.Reset)
	if r.Reset == 0 {
		// The turn was dated back so far that it is over. The last one shows how far.
		since := time.Duration(r.Mark.Until-p.until) * time.Microsecond
		earliest = earlier(from, later(p.earliest.Add(since), from.Add(p.span(n)-store.MaxLate)))
	}
	p.left, p.earliest, p.latest, p.until = n, earliest, to.Add(r.Reset), r.Mark.Until
}
