package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weirkit/weir/internal/cron"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// The cron that starts a RunDue is not exactly on the store's time.
const (
	earlyCron = 5 * time.Second // the call stays for a start that is this near
	lateCron  = 5 * time.Minute // a new schedule begins this long before the call
)

// A plan is a schedule that a queue keeps to.
type plan struct {
	entry     cron.Entry
	job, name string
	args      []byte
	overlap   bool

	// next is when a run is next due, on the store's clock, or zero before the
	// first look at the store.
	next time.Time
}

func (p *plan) series() string { return p.job + ":" + p.name }

// A scheduler adds the jobs of a queue's plans.
type scheduler struct {
	plans   []*plan    // append-only, under the queue's lock
	ticking sync.Mutex // guards each plan's next
}

// addPlan is called under the queue's lock.
func (q *Queue) addPlan(p *plan) error {
	for _, other := range q.scheduler.plans {
		if other.job == p.job && other.name == p.name {
			return fmt.Errorf("%w schedule %q: job %q already has one of that name; give each its own", policy.ErrInvalid, p.name, p.job)
		}
	}
	q.scheduler.plans = append(q.scheduler.plans, p)
	return nil
}

// tick adds the jobs that are due. It returns how long until the next is, and how
// long a drain should stay for them. fromCron marks the first tick of a drain.
func (q *Queue) tick(ctx context.Context, fromCron bool) (idle, stay time.Duration, err error) {
	q.mu.Lock()
	plans := q.scheduler.plans
	q.mu.Unlock()
	idle = q.opts.Poll
	if len(plans) == 0 {
		return longestIdle, 0, nil
	}
	q.scheduler.ticking.Lock()
	defer q.scheduler.ticking.Unlock()
	_, now, err := q.store.GetJob(ctx, ":")
	if err != nil {
		return idle, 0, err
	}
	read := time.Now()
	var early, late time.Duration
	if fromCron {
		early, late = earlyCron, lateCron
	}
	for _, p := range plans {
		if !p.next.After(now) {
			jitter, failure := q.follow(ctx, p, now, late)
			// A memo that cannot be read must not stop the other schedules.
			stay, err = max(stay, jitter), cmp.Or(err, failure)
			if errors.Is(failure, store.ErrUnavailable) || ctx.Err() != nil {
				break
			}
		}
		if wait := p.next.Sub(now); wait > 0 {
			if idle = min(idle, wait-time.Since(read)); wait <= early {
				stay = max(stay, wait)
			}
		}
	}
	return idle, stay, err
}

// follow adds p's latest occurrence unless someone has, and returns its jitter. If
// the occurrence is held, p stays due. A new series begins late before now.
func (q *Queue) follow(ctx context.Context, p *plan, now time.Time, late time.Duration) (jitter time.Duration, err error) {
	reached := now.Add(-p.entry.Delay)
	last, err := q.lastOccurrence(ctx, p, reached.Add(-late))
	if err != nil {
		return 0, err
	}
	if at, ok := p.entry.Spec.Latest(last, reached); ok {
		j := q.newJob(ctx, p.job, p.name+"@"+at.UTC().Format(time.RFC3339), p.args)
		j.Link = "" // the worker's context is of no request
		if p.entry.Jitter > 0 {
			// From now, not from the planned start, so that runs missed together do not
			// come back together.
			j.Delay = rand.N(p.entry.Jitter)
		}
		delay := j.Delay
		switch result, err := q.advanceSeries(ctx, p.series(), at, j, p.overlap); {
		case err != nil || result == held:
			p.next = now
			return 0, err
		case result == advanced:
			jitter = delay
		}
	}
	p.next = nextStart(p.entry, now)
	return jitter, nil
}

// lastOccurrence returns how far p's series has come. At the first look, a series
// that is new or had another expression starts from begin: moving a job from 09:00
// to 09:07 at noon must not run it again. Only the first look does so, or the old and
// the new replicas of a deploy would pass over each other's runs.
func (q *Queue) lastOccurrence(ctx context.Context, p *plan, begin time.Time) (time.Time, error) {
	expr := p.entry.Spec.String() + " " + p.entry.Spec.Zone().String()
	for {
		m, err := q.readSeries(ctx, p.series())
		if err != nil || m.exists() && (m.value.Cron == expr || !p.next.IsZero()) {
			return m.value.Last, err
		}
		m.value.Cron = expr
		if !p.next.IsZero() {
			// The store has lost the memo, and with it any job, but not this run.
			begin = p.next.Add(-p.entry.Delay - time.Second)
		}
		if begin.After(m.value.Last) {
			m.value.Last = begin.UTC()
		}
		if ok, err := q.store.PutJobs(ctx, m.write(store.MaxWait)); err != nil || ok {
			return m.value.Last, err
		}
	}
}
