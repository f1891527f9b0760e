package job_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store"
)

func TestALongJobKeepsItsLease(t *testing.T) {
	withRig(t, func(r *rig) {
		flaky := &flakyStore{Queue: r.store}
		for _, st := range []store.Queue{flaky, r.store} {
			q := r.queue(st, job.Options{})
			r.added(job.Define(q, "long", func(ctx context.Context, _ *job.Run, _ int) error {
				time.Sleep(time.Hour)
				r.note("%v", ctx.Err())
				return nil
			}, nil).Add(r.Context(), 0, &job.AddOptions{ID: "1"}))
			r.run(q)
		}
		// An outage shorter than what is left of the lease changes nothing, nor
		// does one at the moment that the job ends.
		for _, wait := range []time.Duration{time.Minute + time.Second, 58*time.Minute + 40*time.Second} {
			r.sleep(wait)
			flaky.setDown(true)
			r.sleep(15 * time.Second)
			flaky.setDown(false)
		}
		r.sleep(2 * time.Hour)
		r.want("1h0m0s <nil>")
		r.info("long:1", store.JobDone)
	})
}

func TestAWorkerThatLostItsLeaseCannotWrite(t *testing.T) {
	withRig(t, func(r *rig) {
		cutOff := &flakyStore{Queue: r.store}
		first, second := r.queue(cutOff, job.Options{}), r.queue(nil, job.Options{})
		id := r.added(job.Define(first, "pay", func(ctx context.Context, run *job.Run, _ int) error {
			r.must(run.Checkpoint(ctx, "first"))
			<-ctx.Done()
			r.note("%v", context.Cause(ctx))
			time.Sleep(time.Minute)
			if err := run.Checkpoint(ctx, "stale"); !errors.Is(err, job.ErrLeaseLost) {
				r.Errorf("Checkpoint = %v, want ErrLeaseLost", err)
			}
			return nil
		}, nil).Add(r.Context(), 0, nil))
		job.Define(second, "pay", func(ctx context.Context, run *job.Run, _ int) error {
			var from string
			r.must(run.Restore(&from))
			time.Sleep(time.Second)
			r.note("from %s, attempt %d", from, run.Attempt)
			r.must(run.Checkpoint(ctx, "second"))
			<-ctx.Done()
			return ctx.Err()
		}, nil)
		r.run(first)
		cutOff.setDown(true)
		r.run(second)
		r.sleep(time.Minute)
		cutOff.setDown(false)
		r.sleep(time.Minute)
		r.want("30s "+job.ErrLeaseLost.Error(), "31s from first, attempt 1")
		r.wantOutcomes(job.OutcomeLost)
		if info := r.info(id, store.JobRunning); string(info.Checkpoint) != `"second"` {
			r.Errorf("the checkpoint is %s", info.Checkpoint)
		}
		if faults := eventsOf[job.FaultEvent](r); len(faults) == 0 || !errors.Is(faults[0].Err, store.ErrUnavailable) {
			r.Errorf("the faults are %v", faults)
		}
	})
}

func TestWritesOfUnknownOutcomeRepeatNothing(t *testing.T) {
	for parity := range 2 {
		withRig(t, func(r *rig) {
			q := r.queue(&flakyStore{Queue: r.store, forgetful: true, writes: parity}, job.Options{})
			var url string
			var steps []string
			job.Define(q, "ask", func(ctx context.Context, run *job.Run, _ int) (err error) {
				switch steps = append(steps, run.Step+"="+string(run.Reply.Body)); run.Step {
				case "":
					r.must(run.Checkpoint(ctx, 1))
					return job.Sleep("ask", time.Second)
				case "ask":
					url, err = run.ResumeURL(ctx, nil)
					r.must(err)
					return job.Await("end")
				}
				return nil
			}, nil)
			direct := r.queue(nil, job.Options{})
			id := r.added(job.Define[int](direct, "ask", nil, nil).Add(r.Context(), 0, nil))
			r.run(q)
			r.sleep(5 * time.Second)
			r.call(direct, http.MethodPost, url, "yes", http.StatusOK)
			r.sleep(5 * time.Second)
			r.info(id, store.JobDone)
			if got := strings.Join(steps, " "); got != "= ask= end=yes" {
				r.Errorf("the steps are %q", got)
			}
			r.wantOutcomes(job.OutcomeWaiting, job.OutcomeWaiting, job.OutcomeDone)
		})
	}
}

func TestAJobThatKillsItsWorkersBecomesADeadLetter(t *testing.T) {
	for deaths, want := range map[int]store.JobState{9: store.JobDone, 10: store.JobDead} {
		withRig(t, func(r *rig) {
			q := r.queue(nil, job.Options{})
			id := r.added(r.noting(q, "poison").Add(r.Context(), "ran", nil))
			for range deaths {
				r.must(r.store.ClaimJobs(r.Context(), &store.Claim{Names: []string{"poison"}, Max: 1, Lease: time.Second}))
				r.sleep(time.Second)
			}
			r.run(q)
			if info := r.info(id, want); want == store.JobDead {
				if r.want(); !strings.Contains(info.Error, "10 times in a row") {
					r.Errorf("the error is %q", info.Error)
				}
			}
		})
	}
}

func TestRunOutlastsAStoreThatRunDueReports(t *testing.T) {
	withRig(t, func(r *rig) {
		flaky := &flakyStore{Queue: r.store}
		q := r.queue(flaky, job.Options{})
		r.added(r.noting(q, "mail").Add(r.Context(), "sent", nil))
		flaky.setDown(true)
		if _, err := q.RunDue(r.Context()); !errors.Is(err, store.ErrUnavailable) {
			r.Errorf("RunDue = %v, want ErrUnavailable", err)
		}
		r.run(q)
		r.sleep(time.Minute)
		flaky.setDown(false)
		r.sleep(time.Minute)
		r.want("1m1s sent")
	})
}

func TestProgressOfALaterVersionIsLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		const later = `{"v":2,"step":{}}`
		_, err := r.store.PutJobs(r.Context(),
			&store.Job{ID: "mail:1", Name: "mail", State: store.JobPending, Progress: []byte(later)},
			&store.Job{ID: "mail:2", Name: "mail", State: store.JobDead, Progress: []byte(later)})
		r.must(err)
		q := r.queue(nil, job.Options{})
		r.noting(q, "mail")
		r.run(q)
		r.sleep(time.Hour)
		r.want()
		if j, _, _ := r.store.GetJob(r.Context(), "mail:1"); string(j.Progress) != later || j.State != store.JobPending {
			r.Errorf("the job became %+v", j)
		}
		if err := q.Retry(r.Context(), "mail:2"); !errors.Is(err, store.ErrFormat) || !errors.Is(eventsOf[job.FaultEvent](r)[0].Err, store.ErrFormat) {
			r.Errorf("Retry = %v, want ErrFormat there and in an event", err)
		}
	})
}

// Renewals that fail must not hold up the worker, whenever it is told to stop.
func TestStoppingWaitsOneLeaseForAStoreThatIsDown(t *testing.T) {
	const lease = 30 * time.Second
	for after := time.Second; after < lease; after += 2 * time.Second {
		withRig(t, func(r *rig) {
			st := &flakyStore{Queue: r.store}
			q := r.queue(st, job.Options{Lease: lease})
			slow := job.Define(q, "slow", func(ctx context.Context, _ *job.Run, _ int) error {
				<-ctx.Done()
				return ctx.Err()
			}, nil)
			id := r.added(slow.Add(r.Context(), 1, nil))
			stop := r.run(q)
			st.setDown(true)
			r.sleep(after)
			began := time.Now()
			stop()
			if took := time.Since(began); took > lease {
				r.Errorf("stopping %v into an outage took %v", after, took)
			}
			r.info(id, store.JobRunning) // for the next worker to claim
		})
	}
}
