package job

import (
	"context"
	"time"

	"github.com/weirkit/weir/store"
)

// A series is the memo of one schedule. It never expires, and changes in the same
// write that adds an occurrence. So each is added once, with no leader, however
// long ago the ID of its job was forgotten.
type series struct {
	Version int `json:"v"`
	// Last is the latest occurrence that was added or passed over.
	Last time.Time `json:"last"`
	// Cron is the expression and zone that the schedule was last started with.
	Cron string `json:"cron,omitempty"`
	// Holder is the job that was added or started last.
	Holder string `json:"holder,omitempty"`
}

// readSeries returns a schedule's memo, in which Last is zero if it is new, and
// the store's clock.
func (q *Queue) readSeries(ctx context.Context, name string) (memo[series], error) {
	m, err := readMemo[series](ctx, q.store, "series", name)
	m.value.Version = version
	return m, err
}

// An advance is the result of [Queue.advanceSeries].
type advance int

const (
	advanced advance = iota // the occurrence was added
	passed                  // the series is already there or beyond
	held                    // the job before is unfinished, and nothing changed
)

// advanceSeries moves a series on to the occurrence at, and in the same write adds
// j, which is from [Queue.newJob], unless j is nil.
func (q *Queue) advanceSeries(ctx context.Context, name string, at time.Time, j *store.Job, overlap bool) (advance, error) {
	for {
		m, err := q.readSeries(ctx, name)
		if err != nil || !at.After(m.value.Last) {
			return passed, err
		}
		m.value.Last = at.UTC()
		var add *store.Job
		if j != nil {
			if !overlap {
				if busy, err := q.unfinished(ctx, m.value.Holder); err != nil || busy {
					return held, err
				}
			}
			old, _, err := q.store.GetJob(ctx, j.ID)
			if err != nil {
				return passed, err
			}
			if old.Revision == 0 {
				add, m.value.Holder = j, j.ID
				j.Progress = progress{Series: name, Alone: !overlap}.encode()
			}
		}
		if ok, err := q.put(ctx, m.write(store.MaxWait), add); err != nil || ok {
			return advanced, err
		}
	}
}

// holdSeries makes job id the holder of a series, unless another that is
// unfinished holds it. That keeps a retried dead letter from overlapping a later
// occurrence.
func (q *Queue) holdSeries(ctx context.Context, name, id string) (bool, error) {
	for {
		m, err := q.readSeries(ctx, name)
		if err != nil {
			return false, err
		}
		if m.value.Holder != id {
			if busy, err := q.unfinished(ctx, m.value.Holder); err != nil || busy {
				return false, err
			}
		}
		// The holder writes too, to undo a rival who saw it while it was dead.
		m.value.Holder = id
		if ok, err := q.store.PutJobs(ctx, m.write(store.MaxWait)); err != nil || ok {
			return ok, err
		}
	}
}

func (q *Queue) unfinished(ctx context.Context, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	j, _, err := q.store.GetJob(ctx, id)
	return j.State == store.JobPending || j.State == store.JobRunning, err
}
