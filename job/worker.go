package job

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

const (
	// longestIdle bounds a sleep, since timers stop in a suspend and due times do not.
	longestIdle = 5 * time.Minute
	depthEvery  = 15 * time.Second
	maxClaim    = 100
)

// A Summary says what one call of [Queue.RunDue] came to.
type Summary struct {
	// Done counts the jobs that finished.
	Done int
	// Dead counts those that became dead letters.
	Dead int
	// Waiting counts those that were claimed and are left for a later call.
	Waiting int
	// Retries counts the failed runs that were given another attempt.
	Retries int
}

// String returns a line such as "3 done, 1 dead, 0 waiting, 4 retries".
func (s Summary) String() string {
	return fmt.Sprintf("%d done, %d dead, %d waiting, %d retries", s.Done, s.Dead, s.Waiting, s.Retries)
}

// Run runs jobs until ctx ends. It then waits for the running functions to
// return, hands their jobs back without using an attempt, and returns nil.
//
// It returns an error only for a wrong option or definition. A store that fails
// is reported as a [FaultEvent], and tried again.
func (q *Queue) Run(ctx context.Context) error {
	_, err := q.work(ctx, false)
	return err
}

// RunDue runs the jobs that are due and returns, for a program that cron starts.
// It stays for its jobs' retries and waits that are shorter than
// [Options.LongWait], for retried dead letters that await their turn, and for the
// [Schedule.Jitter] of the runs that it adds.
//
// A job that fails is no error here: see [Summary.Dead]. The error is that of
// the store or of ctx, and the summary then says how far the call came.
func (q *Queue) RunDue(ctx context.Context) (Summary, error) { return q.work(ctx, true) }

// A worker is one call of Run or RunDue.
type worker struct {
	q       *Queue
	drain   bool // return when nothing is due
	results chan result
	active  int
	summary Summary
	err     error

	// For a drain: the jobs handed back, and until when to stay for each.
	left map[string]time.Time
	// A job can be claimed again before its last result is in, so owners has the
	// latest claim of each that is active.
	owners map[string]uint64

	ticked    bool
	nextTick  time.Time
	jitterEnd time.Time // a drain stays for the jitter of the jobs that it added
	nextDepth time.Time
	depths    map[string]bool // the names last reported

	mu    sync.Mutex
	turns map[string]time.Time // by name, the last turn given to a retried dead letter
}

// A result is how a claim ended.
type result struct {
	id      string
	owner   uint64
	outcome Outcome
	stay    time.Time // until when a drain stays for the job, or zero
	series  bool
	err     error
}

func (q *Queue) work(ctx context.Context, drain bool) (Summary, error) {
	q.mu.Lock()
	err := q.fault
	if err == nil && len(q.names) == 0 && len(q.scheduler.plans) == 0 {
		err = fmt.Errorf("%w queue: it has no function to run; call job.Define first", policy.ErrInvalid)
	}
	q.mu.Unlock()
	if err != nil {
		return Summary{}, err
	}
	w := &worker{
		q: q, drain: drain, results: make(chan result, maxClaim),
		left: map[string]time.Time{}, owners: map[string]uint64{}, turns: map[string]time.Time{},
	}
	for more := true; more && ctx.Err() == nil && w.err == nil; {
		more = w.round(ctx)
	}
	for w.active > 0 {
		w.collect(<-w.results)
	}
	if !drain {
		return Summary{}, nil
	}
	if w.err == nil && ctx.Err() == nil {
		w.nextDepth = time.Time{}
		w.reportDepth(ctx)
	}
	w.summary.Waiting = len(w.left)
	if w.err == nil {
		w.err = ctx.Err()
	}
	return w.summary, w.err
}

// round starts what is due and waits for a reason to look again. It reports
// whether to go on.
func (w *worker) round(ctx context.Context) bool {
	began := time.Now()
	idle := min(longestIdle, w.tick(ctx), w.reportDepth(ctx))
	var changed <-chan struct{}
	if free := w.q.opts.Workers - w.active; free > 0 && w.err == nil {
		var next time.Duration
		next, changed = w.claim(ctx, min(free, maxClaim))
		idle = min(idle, next)
	}
	if w.err != nil {
		return false
	}
	if w.drain && w.active == 0 {
		stay := w.jitterEnd
		for _, until := range w.left {
			if until.After(stay) {
				stay = until
			}
		}
		if !stay.After(began) {
			return false
		}
		idle = min(idle, time.Until(stay))
	}
	timer := time.NewTimer(idle)
	defer timer.Stop()
	select {
	case r := <-w.results:
		w.collect(r)
		for len(w.results) > 0 {
			w.collect(<-w.results)
		}
	case <-w.q.wake:
	case <-changed:
	case <-timer.C:
	case <-ctx.Done():
	}
	return true
}

// tick lets the schedules add what is due, and returns the time until they next will.
func (w *worker) tick(ctx context.Context) time.Duration {
	if !w.ticked || !time.Now().Before(w.nextTick) {
		idle, jitter, err := w.q.tick(ctx)
		if err != nil {
			w.fail(ctx, "schedule", err)
		}
		// A queue with no schedules asks again each round, which costs no store call.
		w.ticked, w.nextTick = idle != longestIdle, time.Now().Add(idle)
		if end := time.Now().Add(jitter + 10*time.Millisecond); jitter > 0 && end.After(w.jitterEnd) {
			w.jitterEnd = end
		}
	}
	return time.Until(w.nextTick)
}

// claim starts up to most jobs, and returns when to claim again.
func (w *worker) claim(ctx context.Context, most int) (time.Duration, <-chan struct{}) {
	q := w.q
	q.mu.Lock()
	c := store.Claim{Names: q.names, Max: most, Lease: q.opts.Lease, Owner: rand.Uint64()}
	q.mu.Unlock()
	sent := time.Now()
	if err := q.store.ClaimJobs(ctx, &c); err != nil {
		w.fail(ctx, "claim", err)
		return q.opts.Poll, nil
	}
	for _, j := range c.Jobs {
		w.active++
		delete(w.left, j.ID)
		w.owners[j.ID] = j.Owner
		go func() {
			r := w.execute(ctx, j, sent)
			r.id, r.owner = j.ID, j.Owner
			w.results <- r
		}()
	}
	next := q.opts.Poll
	switch {
	case len(c.Jobs) == most:
		return 0, nil
	case c.Changed != nil:
		next = longestIdle
	}
	if !c.Next.IsZero() {
		next = min(next, c.Next.Sub(c.Now))
	}
	return next, c.Changed
}

func (w *worker) fail(ctx context.Context, op string, err error) {
	if ctx.Err() == nil {
		w.q.reportFault(ctx, op, err)
		if w.drain && w.err == nil {
			w.err = err
		}
	}
}

func (w *worker) collect(r result) {
	w.active--
	latest := w.owners[r.id] == r.owner
	if latest {
		delete(w.owners, r.id)
	}
	w.ticked = w.ticked && !r.series
	if !w.drain {
		return
	}
	if w.err == nil {
		w.err = r.err
	}
	switch r.outcome {
	case OutcomeDone:
		w.summary.Done++
	case OutcomeDead:
		w.summary.Dead++
	case OutcomeLost:
	case OutcomeRetry:
		w.summary.Retries++
		fallthrough
	default:
		if latest {
			w.left[r.id] = r.stay
		}
	}
}

// reportDepth sends the queue's depth if that is due, and returns the time until
// it next is.
func (w *worker) reportDepth(ctx context.Context) time.Duration {
	if w.q.observer == nil {
		return longestIdle
	}
	if wait := time.Until(w.nextDepth); wait > 0 {
		return wait
	}
	w.nextDepth = time.Now().Add(depthEvery)
	counts, err := w.q.store.CountJobs(ctx)
	if err != nil {
		if ctx.Err() == nil {
			w.q.reportFault(ctx, "count", err)
		}
		return depthEvery
	}
	gone := w.depths
	w.depths = map[string]bool{}
	for _, c := range counts {
		w.depths[c.Name] = true
		delete(gone, c.Name)
		w.q.observer.Observe(ctx, DepthEvent{Name: c.Name, Pending: c.Pending, Running: c.Running, Dead: c.Dead})
	}
	for name := range gone {
		w.q.observer.Observe(ctx, DepthEvent{Name: name})
	}
	return depthEvery
}
