package job_test

import (
	"errors"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/job"
)

// runDueAt is a program that cron starts at a time of a day in January.
func (tt *timetable) runDueAt(day int, clock time.Duration, s job.Schedule) job.Summary {
	tt.t.Helper()
	time.Sleep(time.Until(time.Date(2000, 1, day, 0, 0, 0, 0, time.UTC).Add(clock)))
	summary, err := tt.queue(s).RunDue(tt.t.Context())
	if err != nil {
		tt.t.Fatal(err)
	}
	return summary
}

const sevenPastTwo = 2*time.Hour + 7*time.Minute

func TestRunDueKeepsAScheduleFromItsFirstCall(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		for day := 1; day <= 3; day++ {
			for _, want := range []int{1, 0} {
				if got := tt.runDueAt(day, sevenPastTwo, job.Schedule{Cron: "7 2 * * *", Jitter: 10 * time.Minute}); got.Done != want {
					tt.t.Errorf("on day %d a call came to %v, want %d done", day, got, want)
				}
			}
		}
	})
}

func TestRunDueAllowsForACronThatIsEarlyOrLate(t *testing.T) {
	for off, want := range map[time.Duration][]string{
		-6 * time.Second:  nil,
		-5 * time.Second:  {"Jan 1 02:07"},
		299 * time.Second: {"Jan 1 02:11"},
		300 * time.Second: nil,
	} {
		withTimetable(t, func(tt *timetable) {
			tt.runDueAt(1, sevenPastTwo+off, job.Schedule{Cron: "7 2 * * *"})
			tt.want(want...)
		})
	}
}

func TestRunDueLosesNoNightWhenItsTimeIsMoved(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		tt.runDueAt(1, sevenPastTwo, job.Schedule{Cron: "7 2 * * *"})
		tt.runDueAt(2, sevenPastTwo+time.Hour, job.Schedule{Cron: "7 3 * * *"})
		// Another spelling of the same time does not repeat the run.
		tt.runDueAt(2, sevenPastTwo+time.Hour+time.Minute, job.Schedule{Cron: "7 3 * 1 *"})
		tt.want("Jan 1 02:07", "Jan 2 03:07")
	})
}

func TestRunDueRunsTheRetriedRunsOfAScheduleInTurn(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		nightly := job.Schedule{Cron: "7 2 * * *"}
		tt.work = func(*job.Run) error { return weir.Permanent(errors.New("no")) }
		tt.runFor(3*oneDay, tt.queue(nightly))
		tt.work = func(*job.Run) error { time.Sleep(5 * time.Minute); return nil }
		if _, err := tt.queue().RetryAll(tt.t.Context(), ""); err != nil {
			tt.t.Fatal(err)
		}
		if got := tt.runDueAt(4, 0, nightly); got != (job.Summary{Done: 3}) {
			tt.t.Errorf("the call came to %v, want 3 done", got)
		}
	})
}

func TestRunDueDoesNotStayForARunThatIsHeldForLong(t *testing.T) {
	withTimetable(t, func(tt *timetable) {
		nightly := job.Schedule{Cron: "7 2 * * *"}
		tt.work = func(*job.Run) error { return weir.Permanent(errors.New("no")) }
		tt.runFor(2*oneDay, tt.queue(nightly))
		tt.work = func(*job.Run) error { return job.Sleep("later", oneDay) }
		if _, err := tt.queue().RetryAll(tt.t.Context(), ""); err != nil {
			tt.t.Fatal(err)
		}
		began := time.Now()
		if got := tt.runDueAt(3, 0, nightly); got != (job.Summary{Waiting: 2}) || time.Since(began) > time.Minute {
			tt.t.Errorf("the call came to %v after %v, want 2 waiting", got, time.Since(began))
		}
	})
}
