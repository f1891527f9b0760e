package job_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/injob"
	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

var exactBackoff = &job.TypeOptions{Backoff: policy.Backoff{}.WithJitter(0)}

func (r *rig) noting(q *job.Queue, name string) *job.Type[string] {
	return job.Define(q, name, func(ctx context.Context, _ *job.Run, text string) error {
		if !injob.Active(ctx) {
			r.Error("the context is not marked as a job's")
		}
		r.note("%s", text)
		return nil
	}, nil)
}

func TestJobsRunWhenDueAndOnlyWhereDefined(t *testing.T) {
	withRig(t, func(r *rig) {
		worker, producer := r.queue(nil, job.Options{}), r.queue(nil, job.Options{})
		r.noting(worker, "mail")
		r.run(worker)
		mail := job.Define[string](producer, "mail", nil, nil)
		r.added(mail.Add(r.Context(), "at", &job.AddOptions{At: r.start.Add(time.Hour), Delay: time.Millisecond}))
		r.added(mail.Add(r.Context(), "delay", &job.AddOptions{Delay: time.Minute}))
		r.added(mail.Add(r.Context(), "now", nil))
		other := r.added(job.Define[string](producer, "other", nil, nil).Add(r.Context(), "late", nil))
		r.sleep(2 * time.Hour)
		r.want("0s now", "1m0s delay", "1h0m0.001s at")
		r.info(other, store.JobPending)
		r.noting(worker, "other")
		r.sleep(0)
		r.want("2h0m0s late")
	})
}

func TestAnIDIsAddedOnceForSevenDays(t *testing.T) {
	withRig(t, func(r *rig) {
		q := job.New(r.store, nil)
		mail, sms := r.noting(q, "mail"), r.noting(q, "sms")
		add := func(kind *job.Type[string], text string, duplicate bool) {
			if a, err := kind.Add(r.Context(), text, &job.AddOptions{ID: "42"}); err != nil || a.Duplicate != duplicate {
				r.Errorf("adding %q = %+v, %v", text, a, err)
			}
		}
		add(mail, "first", false)
		add(mail, "pending", true)
		r.run(q)
		r.sleep(7*24*time.Hour - time.Second)
		add(mail, "remembered", true)
		add(sms, "another name", false)
		r.sleep(time.Second)
		add(mail, "forgotten", false)
		r.sleep(0)
		r.want("0s first", "167h59m59s another name", "168h0m0s forgotten")
	})
}

func TestAFailingJobIsRetriedAndThenKept(t *testing.T) {
	for want, fail := range map[string]func() error{
		"no luck":     func() error { return errors.New("no luck") },
		"panic: boom": func() error { panic("boom") },
		"Goexit":      func() error { runtime.Goexit(); return nil },
		"nil pointer": func() error { return (*weir.LimitedError)(nil) },
	} {
		withRig(t, func(r *rig) {
			q := r.queue(nil, job.Options{})
			id := r.added(job.Define(q, "fail", func(_ context.Context, run *job.Run, _ []int) error {
				r.note("%d", run.Attempt)
				return fail()
			}, exactBackoff).Add(r.Context(), []int{7}, nil))
			summary, err := q.RunDue(r.Context())
			if r.must(err); summary != (job.Summary{Dead: 1, Retries: 3}) {
				r.Errorf("the summary is %v", summary)
			}
			r.want("0s 1", "2s 2", "10s 3", "42s 4")
			r.wantOutcomes(job.OutcomeRetry, job.OutcomeRetry, job.OutcomeRetry, job.OutcomeDead)
			if info := r.info(id, store.JobDead); info.Attempts != 4 || string(info.Args) != "[7]" || !strings.Contains(info.Error, want) {
				r.Errorf("the dead letter is %+v, want %q in its error", info, want)
			}
		})
	}
}

func TestSomeFailuresAreDeadAtOnce(t *testing.T) {
	for want, fn := range map[string]job.Func[int]{
		"wrapped: bad": func(context.Context, *job.Run, int) error {
			return fmt.Errorf("wrapped: %w", weir.Permanent(errors.New("bad")))
		},
		"limited":         func(context.Context, *job.Run, int) error { return weir.Permanent(&weir.LimitedError{}) },
		"Run.ResumeURL":   func(context.Context, *job.Run, int) error { return job.Await("next") },
		"the most is 128": func(context.Context, *job.Run, int) error { return job.Sleep(strings.Repeat("s", 129), 0) },
		"cannot be JSON":  func(ctx context.Context, run *job.Run, _ int) error { return run.Checkpoint(ctx, make(chan int)) },
		"is 1048576":      func(ctx context.Context, run *job.Run, _ int) error { return run.Checkpoint(ctx, make([]byte, 1<<20)) },
		"does not fit a *": func(ctx context.Context, run *job.Run, _ int) error {
			return errors.Join(run.Checkpoint(ctx, "s"), run.Restore(new(int)))
		},
		"do not fit a int": nil,
	} {
		withRig(t, func(r *rig) {
			q := r.queue(nil, job.Options{})
			var args any = 1
			if fn == nil {
				args, fn = "text", func(context.Context, *job.Run, int) error { return nil }
			}
			job.Define(q, "fail", fn, nil)
			id := r.added(job.Define[any](q, "fail", nil, nil).Add(r.Context(), args, nil))
			r.run(q)
			if info := r.info(id, store.JobDead); info.Attempts != 1 || !strings.Contains(info.Error, want) {
				r.Errorf("the dead letter is %+v, want %q in its error", info, want)
			}
		})
	}
}

func TestALimitUsesNoAttemptAndKeepsTheCheckpoint(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{})
		id := r.added(job.Define(q, "sync", func(ctx context.Context, run *job.Run, total int) error {
			var next int
			r.must(run.Restore(&next))
			if r.note("from %d, attempt %d", next, run.Attempt); next == total {
				return nil
			}
			r.must(run.Checkpoint(ctx, next+9000))
			limited := &weir.LimitedError{} // with no time, it must not spin
			if next == 0 {
				limited.RetryAt = time.Now().Add(time.Hour)
			}
			return fmt.Errorf("page: %w", limited)
		}, &job.TypeOptions{Backoff: policy.NoRetry()}).Add(r.Context(), 18000, nil))
		if summary, err := q.RunDue(r.Context()); err != nil || summary != (job.Summary{Waiting: 1}) || time.Since(r.start) > 0 {
			r.Errorf("RunDue = %v, %v after %v", summary, err, time.Since(r.start))
		}
		r.run(q)
		r.sleep(2 * time.Hour)
		r.want("0s from 0, attempt 1", "1h0m0s from 9000, attempt 1", "1h0m1s from 18000, attempt 1")
		r.wantOutcomes(job.OutcomeRescheduled, job.OutcomeRescheduled, job.OutcomeDone)
		r.info(id, store.JobDone)
	})
}

func TestWorkersBoundWhatRunsAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{Workers: 150})
		var running atomic.Int64
		slow := job.Define(q, "slow", func(context.Context, *job.Run, int) error {
			defer running.Add(-1)
			if n := running.Add(1); n > 150 {
				r.Errorf("%d jobs run at once", n)
			}
			time.Sleep(time.Second)
			return nil
		}, nil)
		for i := range 450 {
			r.added(slow.Add(r.Context(), i, nil))
		}
		if summary, err := q.RunDue(r.Context()); err != nil || summary.Done != 450 || time.Since(r.start) != 3*time.Second {
			r.Errorf("RunDue = %v, %v after %v; want 450 done in 3s", summary, err, time.Since(r.start))
		}
	})
}

func TestStoppingHandsJobsBack(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{})
		id := r.added(job.Define(q, "long", func(ctx context.Context, run *job.Run, _ int) error {
			<-ctx.Done()
			time.Sleep(5 * time.Minute) // many leases
			r.must(run.Checkpoint(ctx, "so far"))
			return ctx.Err()
		}, &job.TypeOptions{Backoff: policy.NoRetry()}).Add(r.Context(), 0, nil))
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if summary, err := q.RunDue(ctx); !errors.Is(err, context.DeadlineExceeded) || summary != (job.Summary{Waiting: 1}) {
			r.Errorf("RunDue = %v, %v", summary, err)
		}
		if info := r.info(id, store.JobPending); info.Attempts != 0 || string(info.Checkpoint) != `"so far"` || info.Due.After(time.Now()) {
			r.Errorf("the job is %+v", info)
		}
		r.wantOutcomes(job.OutcomeInterrupted)
	})
}

func TestAJobThatIsDueAgainAtOnceIsCountedOnce(t *testing.T) {
	q := job.New(nil, &job.Options{Workers: 50})
	again := job.Define(q, "again", func(_ context.Context, run *job.Run, _ int) error {
		if run.Attempt <= 3 {
			return errors.New("no")
		}
		return nil
	}, &job.TypeOptions{Backoff: policy.Constant(0, 3)})
	for range 300 {
		if _, err := again.Add(t.Context(), 0, nil); err != nil {
			t.Fatal(err)
		}
	}
	if summary, err := q.RunDue(t.Context()); err != nil || summary != (job.Summary{Done: 300, Retries: 900}) {
		t.Errorf("RunDue = %v, %v", summary, err)
	}
}

func TestAnIdleWorkerPollsOnlyAsItMust(t *testing.T) {
	withRig(t, func(r *rig) {
		shared := &flakyStore{Queue: r.store}
		q := job.New(shared, &job.Options{Poll: time.Minute})
		mine := r.noting(q, "mail")
		stop := r.run(q)
		r.sleep(time.Second)
		r.added(mine.Add(r.Context(), "mine", &job.AddOptions{Delay: time.Second}))
		r.sleep(2 * time.Second)
		r.added(job.Define[string](job.New(r.store, nil), "mail", nil, nil).Add(r.Context(), "theirs", nil))
		r.sleep(time.Hour)
		stop()
		r.want("2s mine", "1m2s theirs")
		if shared.claims > 70 {
			r.Errorf("%d claims in an hour, want about 60", shared.claims)
		}
	})
}

func TestWrongUseIsNamed(t *testing.T) {
	nothing := func(context.Context, *job.Run, any) error { return nil }
	add := func(opts *job.Options, name string, args any, add *job.AddOptions) error {
		_, err := job.Define(job.New(nil, opts), name, nothing, nil).Add(t.Context(), args, add)
		return err
	}
	twice, backoff := job.New(nil, nil), job.New(nil, nil)
	job.Define(twice, "a", nothing, nil)
	job.Define(twice, "a", nothing, nil)
	job.Define(backoff, "a", nothing, &job.TypeOptions{Backoff: policy.Constant(-1, 1)})
	for want, err := range map[string]error{
		"Workers is -1":          add(&job.Options{Workers: -1}, "a", 0, nil),
		"Lease is 30ns":          add(&job.Options{Lease: 30}, "a", 0, nil),
		"RetryEvery is -1s":      add(&job.Options{RetryEvery: -time.Second}, "a", 0, nil),
		"BaseURL must be":        add(&job.Options{BaseURL: "example.com/resume"}, "a", 0, nil),
		"no colon":               add(nil, "a:b", 0, nil),
		`name ""`:                add(nil, "", 0, nil),
		"ID has 1025 bytes":      add(nil, "a", 0, &job.AddOptions{ID: strings.Repeat("i", 1025)}),
		"cannot be JSON":         add(nil, "a", func() {}, nil),
		"has 1048577 bytes":      add(nil, "a", strings.Repeat("<", 1<<20-1), nil),
		"has 20971522 bytes":     add(nil, "a", strings.Repeat("a", 20<<20), nil),
		"already has a function": twice.Run(t.Context()),
		"backoff":                backoff.Run(t.Context()),
		"call job.Define":        job.New(nil, nil).Run(t.Context()),
	} {
		if !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want ErrInvalid with %q", err, want)
		}
	}
	if err := add(nil, "a", strings.Repeat("<", 1<<20-2), nil); err != nil {
		t.Errorf("a payload of exactly 1 MiB: %v", err)
	}
}
