package job_test

import (
	"context"
	"errors"
	"io"
	"log"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
)

// A timetable records when scheduled jobs start. Time in a synctest bubble begins
// on 1 January 2000, at midnight UTC.
type timetable struct {
	t     *testing.T
	store store.Queue
	work  func(run *job.Run) error

	mu     sync.Mutex
	starts []time.Time
}

func withTimetable(t *testing.T, test func(tt *timetable)) {
	synctest.Test(t, func(t *testing.T) { test(&timetable{t: t, store: memstore.New(nil)}) })
}

func (tt *timetable) queue(schedules ...job.Schedule) *job.Queue {
	q := job.New(tt.store, &job.Options{Poll: time.Minute, Remember: time.Hour})
	report := job.Define(q, "report", func(_ context.Context, run *job.Run, _ string) error {
		if run.Step == "" {
			tt.mu.Lock()
			tt.starts = append(tt.starts, time.Now())
			tt.mu.Unlock()
		}
		if tt.work == nil {
			return nil
		}
		return tt.work(run)
	}, nil)
	for _, s := range schedules {
		if err := report.Schedule(s, s.Name); err != nil {
			tt.t.Fatal(err)
		}
	}
	return q
}

// runFor runs each queue as a replica of its own.
func (tt *timetable) runFor(d time.Duration, queues ...*job.Queue) {
	ctx, cancel := context.WithTimeout(tt.t.Context(), d)
	defer cancel()
	var wg sync.WaitGroup
	for _, q := range queues {
		wg.Go(func() {
			if err := q.Run(ctx); err != nil {
				tt.t.Error(err)
			}
		})
	}
	wg.Wait()
}

func (tt *timetable) want(starts ...string) {
	tt.t.Helper()
	var got []string
	for _, at := range tt.starts {
		got = append(got, at.UTC().Format("Jan 2 15:04"))
	}
	if !slices.Equal(got, starts) {
		tt.t.Errorf("the runs started at %q, want %q", got, starts)
	}
}

const oneDay = 24 * time.Hour

func TestEachOccurrenceRunsOnceOnManyReplicas(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		nine := job.Stagger(job.Schedule{Name: "a", Cron: "0 9 * * *"}, job.Schedule{Name: "b", Cron: "0 9 * * *", AllowOverlap: true}, job.Schedule{Name: "c", Cron: "0 9 * * *"})
		tt.runFor(2*oneDay, tt.queue(nine...), tt.queue(nine...), tt.queue(nine...), tt.queue(nine...))
		tt.want("Jan 1 09:07", "Jan 1 09:23", "Jan 1 09:41", "Jan 2 09:07", "Jan 2 09:23", "Jan 2 09:41")
	})
}

func TestSchedulesAcrossDaylightSaving(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		from time.Time
		cron string
		want []string
	}{
		{time.Date(2000, 4, 1, 0, 0, 0, 0, time.UTC), "30 2 * * *", []string{"Apr 1 07:30", "Apr 2 07:30", "Apr 3 06:30"}},
		{time.Date(2000, 10, 28, 0, 0, 0, 0, time.UTC), "30 1 * * *", []string{"Oct 28 05:30", "Oct 29 05:30", "Oct 30 06:30"}},
	} {
		withTimetable(t, func(tt *timetable) {
			time.Sleep(time.Until(c.from))
			tt.runFor(3*oneDay, tt.queue(job.Schedule{Cron: c.cron, Zone: newYork}))
			tt.want(c.want...)
		})
	}
}

func TestAfterDowntimeTheLatestMissedRunHappensOnce(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		daily := job.Schedule{Cron: "7 9 * * *"}
		var occurrence time.Time
		tt.work = func(run *job.Run) error { occurrence = run.Occurrence(); return nil }
		tt.runFor(12*time.Hour, tt.queue(daily))
		time.Sleep(5 * oneDay)
		tt.runFor(3*time.Hour, tt.queue(daily), tt.queue(daily))
		// By now the finished job's ID is forgotten, and the schedule's memo is not.
		tt.runFor(3*time.Hour, tt.queue(daily))
		tt.want("Jan 1 09:07", "Jan 6 12:00")
		if want := time.Date(2000, 1, 6, 9, 7, 0, 0, time.UTC); !occurrence.Equal(want) {
			tt.t.Errorf("the late run is for %v, want %v", occurrence, want)
		}
	})
}

func TestANewOrChangedScheduleBeginsWithItsNextTime(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		time.Sleep(12 * time.Hour)
		tt.runFor(oneDay, tt.queue(job.Schedule{Cron: "0 9 * * *"}))
		tt.runFor(oneDay, tt.queue(job.Schedule{Cron: "7 9 * * *"}))
		tt.want("Jan 2 09:00", "Jan 3 09:07")
	})
}

func TestReplicasThatStaggerDifferentlyShareEachRun(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		older, newer := job.Schedule{Cron: "0 9 * * *", Delay: 7 * time.Minute}, job.Schedule{Cron: "0 9 * * *", Delay: 23 * time.Minute}
		tt.runFor(oneDay, tt.queue(older), tt.queue(newer))
		tt.runFor(oneDay, tt.queue(newer))
		tt.want("Jan 1 09:07", "Jan 2 09:23")
	})
}

func TestARunDoesNotOverlapTheOneBeforeUnlessAllowed(t *testing.T) {
	for allow, want := range map[bool][]string{
		false: {"Jan 1 00:07", "Jan 1 02:37", "Jan 1 03:07"},
		true:  {"Jan 1 00:07", "Jan 1 01:07", "Jan 1 02:07", "Jan 1 03:07"},
	} {
		withTimetable(t, func(tt *timetable) {
			var slept atomic.Bool
			tt.work = func(*job.Run) error {
				if slept.Swap(true) {
					return nil
				}
				return job.Sleep("rest", 150*time.Minute)
			}
			hourly := job.Schedule{Cron: "7 * * * *", AllowOverlap: allow}
			tt.runFor(4*time.Hour, tt.queue(hourly), tt.queue(hourly))
			tt.want(want...)
		})
	}
}

func TestADeadRunHoldsNothingUpAndItsRetryOverlapsNothing(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		tt.work = func(*job.Run) error { return weir.Permanent(errors.New("no")) }
		q := tt.queue(job.Schedule{Cron: "7 * * * *"})
		tt.runFor(3*time.Hour, q)
		tt.want("Jan 1 00:07", "Jan 1 01:07", "Jan 1 02:07")

		tt.starts, tt.work = nil, func(*job.Run) error { time.Sleep(5 * time.Minute); return nil }
		if n, err := q.RetryAll(tt.t.Context(), ""); n != 3 || err != nil {
			tt.t.Fatalf("retried %d, %v", n, err)
		}
		tt.runFor(time.Hour, q)
		if len(tt.starts) != 4 {
			tt.t.Fatalf("got %v, want three retries and the next occurrence", tt.starts)
		}
		for i := range 3 {
			if gap := tt.starts[i+1].Sub(tt.starts[i]); gap < 5*time.Minute {
				tt.t.Errorf("a run of 5 minutes was followed after %v", gap)
			}
		}
	})
}

func TestJitterSpreadsStartsOverItsRange(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		tt.runFor(200*time.Hour, tt.queue(job.Schedule{Cron: "7 * * * *", Jitter: 90 * time.Second}))
		var late []time.Duration
		for _, at := range tt.starts {
			late = append(late, at.Sub(at.Truncate(time.Hour))-7*time.Minute)
		}
		slices.Sort(late)
		if len(late) != 200 || late[0] < 0 || late[0] > 20*time.Second || late[199] < 70*time.Second || late[199] > 90*time.Second {
			tt.t.Errorf("the runs were late by %v, want 200 from 0 to 90s", late)
		}
	})
}

// A darkQueue is unavailable from 09:00 to 09:30.
type darkQueue struct{ store.Queue }

func (d darkQueue) PutJobs(ctx context.Context, jobs ...*store.Job) (bool, error) {
	if now := time.Now().UTC(); now.Hour() == 9 && now.Minute() < 30 {
		return false, store.ErrUnavailable
	}
	return d.Queue.PutJobs(ctx, jobs...)
}

func TestARunThatTheStoreMissedFollowsItsReturn(t *testing.T) {
	defer log.SetOutput(log.Writer())
	log.SetOutput(io.Discard)
	withTimetable(t, func(tt *timetable) {
		tt.store = darkQueue{tt.store}
		tt.runFor(oneDay, tt.queue(job.Schedule{Cron: "7 9 * * *"}))
		tt.want("Jan 1 09:30")
	})
}

func TestAWrongScheduleIsReportedAndStopsTheQueue(t *testing.T) {
	for want, s := range map[string]job.Schedule{
		`schedule "report": it has 0 fields`: {},
		`schedule "a": the hour is "25"`:     {Name: "a", Cron: "0 25 * * *"},
		"it never occurs":                    {Cron: "0 0 30 2 *"},
		"neither may be negative":            {Cron: "@daily", Jitter: -1},
		"24 hours at most":                   {Cron: "@daily", Delay: time.Hour, Jitter: 24 * time.Hour},
		"no colon":                           {Name: "a:b", Cron: "@daily"},
		"already has one of that name":       {Name: "taken", Cron: "@daily"},
		"the most is 1048576":                {Name: "large", Cron: "@daily"},
	} {
		q := job.New(nil, nil)
		report, args := job.Define[string](q, "report", nil, nil), ""
		if err := report.Schedule(job.Schedule{Name: "taken", Cron: "@hourly"}, ""); err != nil {
			t.Fatal(err)
		}
		if s.Name == "large" {
			args = strings.Repeat("x", 2<<20)
		}
		err := report.Schedule(job.Stagger(s)[0], args)
		if !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, again := q.RunDue(t.Context()); !errors.Is(again, err) {
			t.Errorf("%s: RunDue returned %v", want, again)
		}
	}
}
