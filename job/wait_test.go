package job_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// napping defines a job that waits once, for its argument.
func (r *rig) napping(q *job.Queue, until bool) *job.Type[time.Duration] {
	return job.Define(q, "nap", func(_ context.Context, run *job.Run, d time.Duration) error {
		switch {
		case run.Step != "":
			r.note("%s after %v", run.Step, d)
			return nil
		case until:
			return job.SleepUntil("woke", time.Now().Add(d))
		}
		return job.Sleep("woke", d)
	}, nil)
}

func TestOnlyAShortWaitKeepsItsWorker(t *testing.T) {
	for _, c := range []struct {
		wait, longWait time.Duration
		inPlace        bool
	}{
		{5 * time.Millisecond, 0, true},
		{65*time.Second - time.Millisecond, 0, true},
		{65 * time.Second, 0, false},
		{3 * 24 * time.Hour, 0, false},
		{time.Second, time.Second, false},
		{time.Hour, 2 * time.Hour, true},
	} {
		for _, until := range []bool{false, true} {
			withRig(t, func(r *rig) {
				q := job.New(r.store, &job.Options{Workers: 1, LongWait: c.longWait})
				r.added(r.napping(q, until).Add(r.Context(), c.wait, nil))
				r.added(r.noting(q, "next").Add(r.Context(), "next", &job.AddOptions{Delay: time.Millisecond}))
				r.run(q)
				r.sleep(c.wait + time.Minute)
				if woke := c.wait.String() + " woke after " + c.wait.String(); c.inPlace {
					r.want(woke, c.wait.String()+" next")
				} else {
					r.want("1ms next", woke)
				}
			})
		}
	}
}

func TestAWaitThatIsOverDoesNotWait(t *testing.T) {
	for _, until := range []bool{false, true} {
		withRig(t, func(r *rig) {
			q := r.queue(nil, job.Options{})
			r.added(r.napping(q, until).Add(r.Context(), -time.Hour, nil))
			r.run(q)
			r.want("0s woke after -1h0m0s")
		})
	}
}

func TestARestartLosesNoWait(t *testing.T) {
	for _, crash := range []bool{false, true} {
		withRig(t, func(r *rig) {
			flaky := &flakyStore{Queue: r.store}
			before, after := r.queue(flaky, job.Options{}), r.queue(nil, job.Options{})
			nap := r.napping(before, false)
			r.napping(after, false)
			for _, d := range []time.Duration{time.Minute, time.Hour} {
				r.added(nap.Add(r.Context(), d, nil))
			}
			stop := r.run(before)
			r.sleep(5 * time.Second)
			if flaky.setDown(crash); !crash {
				stop()
			}
			r.run(after)
			r.sleep(2 * time.Hour)
			r.want("1m0s woke after 1m0s", "1h0m0s woke after 1h0m0s")
		})
	}
}

func TestEachStepHasItsOwnAttempts(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{})
		id := r.added(job.Define(q, "two", func(_ context.Context, run *job.Run, _ int) error {
			if r.note("%q %d", run.Step, run.Attempt); run.Step == "" && run.Attempt == 2 {
				return job.Sleep("second", time.Second)
			}
			return errors.New("no")
		}, &job.TypeOptions{Backoff: policy.Constant(time.Second, 1).WithJitter(0)}).Add(r.Context(), 0, nil))
		_, err := q.RunDue(r.Context())
		r.must(err)
		r.want(`0s "" 1`, `1s "" 2`, `2s "second" 1`, `3s "second" 2`)
		if info := r.info(id, store.JobDead); info.Step != "second" {
			r.Errorf("the dead letter's step is %q", info.Step)
		}
	})
}
