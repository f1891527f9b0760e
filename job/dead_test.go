package job_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// bury writes dead letters as package transport does.
func (r *rig) bury(name string, n int) (ids []string) {
	for i := range n {
		j := &store.Job{ID: fmt.Sprintf("%s:%03d", name, i), Name: name, State: store.JobDead, Args: []byte(`"again"`), Attempts: 4, Error: "no"}
		_, err := r.store.PutJobs(r.Context(), j)
		r.must(err)
		ids = append(ids, j.ID)
	}
	return ids
}

func TestPagesSkipNothingWhileLettersAreDropped(t *testing.T) {
	for _, c := range []struct {
		opts  job.ListOptions
		pages int
	}{{job.ListOptions{}, 4}, {job.ListOptions{Name: "a", Max: 50}, 3}, {job.ListOptions{Max: 1000}, 1}} {
		withRig(t, func(r *rig) {
			want := r.bury("z", 151)
			r.sleep(time.Second)
			if later := r.bury("a", 150); c.opts.Name == "" {
				want = append(want, later...)
			} else {
				want = later
			}
			q := job.New(r.store, nil)
			var got []string
			pages := 0
			for more := true; more; pages++ {
				page, next, err := q.DeadLetters(r.Context(), &c.opts)
				r.must(err)
				for _, letter := range page {
					got = append(got, letter.ID)
					r.must(q.Drop(r.Context(), letter.ID))
				}
				c.opts.After, more = next, next != ""
			}
			if !slices.Equal(got, want) || pages != c.pages {
				r.Errorf("listed %d letters on %d pages, want %d in order on %d", len(got), pages, len(want), c.pages)
			}
		})
	}
}

func TestOnlyADeadLetterIsRetriedOrDropped(t *testing.T) {
	withRig(t, func(r *rig) {
		ids, q := r.bury("mail", 2), job.New(r.store, nil)
		r.must(errors.Join(q.Retry(r.Context(), ids[0]), q.Drop(r.Context(), ids[1])))
		if info := r.info(ids[1], store.JobDone); info.Args != nil || info.Error != "" {
			r.Errorf("a dropped letter still has %+v", info)
		}
		for id, want := range map[string]error{ids[0]: job.ErrNotDead, ids[1]: job.ErrNotDead, "mail:x": job.ErrNotFound, "": job.ErrNotFound} {
			if retry, drop := q.Retry(r.Context(), id), q.Drop(r.Context(), id); !errors.Is(retry, want) || !errors.Is(drop, want) {
				r.Errorf("for %q, Retry = %v and Drop = %v, want %v", id, retry, drop, want)
			}
		}
		if _, err := q.Get(r.Context(), "000"); !errors.Is(err, job.ErrNotFound) || !strings.Contains(err.Error(), "name and a colon") {
			r.Errorf("Get of an ID without its name = %v", err)
		}
		for _, opts := range []job.ListOptions{{After: "mail:000"}, {Max: -1}} {
			if _, _, err := q.DeadLetters(r.Context(), &opts); !errors.Is(err, policy.ErrInvalid) {
				r.Errorf("DeadLetters(%+v) = %v", opts, err)
			}
		}
	})
}

func TestARetriedLetterGoesOnWhereItDied(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{})
		id := r.added(job.Define(q, "sync", func(ctx context.Context, run *job.Run, args string) error {
			page := 1
			r.must(run.Restore(&page))
			r.note("%s page %d, attempt %d", args, page, run.Attempt)
			return weir.Permanent(errors.Join(run.Checkpoint(ctx, page+1), errors.New("no")))
		}, nil).Add(r.Context(), "contacts", nil))
		r.run(q)
		r.sleep(time.Minute)
		if n, err := q.RetryAll(r.Context(), ""); n != 1 || err != nil {
			r.Errorf("RetryAll = %d, %v", n, err)
		}
		r.sleep(time.Minute)
		r.want("0s contacts page 1, attempt 1", "1m0s contacts page 2, attempt 1")
		r.info(id, store.JobDead)
	})
}

func TestRetriedLettersNeitherStampedeNorStarveOthers(t *testing.T) {
	withRig(t, func(r *rig) {
		r.bury("mail", 200)
		others := r.bury("other", 3)
		if n, err := job.New(r.store, nil).RetryAll(r.Context(), "mail"); n != 200 || err != nil {
			r.Fatalf("RetryAll = %d, %v", n, err)
		}
		r.sleep(time.Hour) // however long the workers were away
		var mail *job.Type[string]
		for range 3 {
			q := r.queue(nil, job.Options{Workers: 2})
			mail = r.noting(q, "mail")
			r.run(q)
		}
		r.sleep(1500 * time.Millisecond)
		r.added(mail.Add(r.Context(), "fresh", nil))
		r.sleep(10 * time.Minute)
		r.info(others[0], store.JobDead)

		var last time.Duration
		for _, line := range r.lines {
			text, what, _ := strings.Cut(line, " ")
			at, _ := time.ParseDuration(text)
			switch {
			case what == "fresh" && at > time.Hour+3*time.Second:
				r.Errorf("a fresh job had to wait until %v", at)
			case what == "again" && at-last < time.Second:
				r.Errorf("retried letters started at %v and %v", last, at)
			case what == "again":
				last = at
			}
		}
		if len(r.lines) != 201 || last > time.Hour+5*time.Minute {
			r.Errorf("%d of 201 jobs ran, the last at %v", len(r.lines), last)
		}
	})
}

func TestRunDueStaysForEveryRetriedLetter(t *testing.T) {
	withRig(t, func(r *rig) {
		r.bury("mail", 100)
		shared := &flakyStore{Queue: r.store}
		q := r.queue(shared, job.Options{RetryEvery: 5 * time.Second})
		r.noting(q, "mail")
		_, err := q.RetryAll(r.Context(), "")
		r.must(err)
		if summary, err := q.RunDue(r.Context()); err != nil || summary != (job.Summary{Done: 100}) || time.Since(r.start) != 495*time.Second {
			r.Errorf("RunDue = %v, %v after %v; want 100 done after 8m15s", summary, err, time.Since(r.start))
		}
		if shared.writes > 500 {
			r.Errorf("%d writes for 100 letters", shared.writes)
		}
	})
}
