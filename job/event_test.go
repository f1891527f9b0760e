package job_test

import (
	"context"
	"errors"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/job"
)

type spanKey struct{}

// A tracer keeps a span's name in the context.
type tracer struct{ *rig }

func (tracer) Link(ctx context.Context) string {
	span, _ := ctx.Value(spanKey{}).(string)
	return span
}

func (tracer) Begin(ctx context.Context, e weir.Event) context.Context {
	return context.WithValue(ctx, spanKey{}, "run of "+e.(job.RunEvent).Link)
}

func (t tracer) Observe(ctx context.Context, e weir.Event) {
	if run, ok := e.(job.RunEvent); ok {
		t.note("%s %d %s at %v for %v, in %q", run.Name, run.Attempt, run.Outcome, run.Start.Sub(t.start), run.Duration, t.Link(ctx))
	}
}

func TestARunIsLinkedToTheTraceThatAddedIt(t *testing.T) {
	withRig(t, func(r *rig) {
		opts := job.Options{Limiter: weir.New(nil, &weir.Options{Observer: tracer{r}})}
		r.added(job.Define[int](r.queue(nil, opts), "mail", nil, nil).Add(context.WithValue(r.Context(), spanKey{}, "checkout"), 0, nil))
		restarted := r.queue(nil, opts)
		job.Define(restarted, "mail", func(ctx context.Context, run *job.Run, _ int) error {
			r.note("in %q", tracer{}.Link(ctx))
			if time.Sleep(time.Second); run.Attempt == 1 {
				return errors.New("no")
			}
			return nil
		}, exactBackoff)
		_, err := restarted.RunDue(r.Context())
		r.must(err)
		r.want(`0s in "run of checkout"`, `1s mail 1 retry at 0s for 1s, in "run of checkout"`,
			`3s in "run of checkout"`, `4s mail 2 done at 3s for 1s, in "run of checkout"`)
	})
}

func TestDepthIsReportedDownToZero(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{})
		r.bury("old", 2)
		r.added(r.napping(q, false).Add(r.Context(), 20*time.Second, nil))
		r.run(q)
		r.sleep(45 * time.Second)
		old := job.DepthEvent{Name: "old", Dead: 2}
		want := []job.DepthEvent{{Name: "nap", Pending: 1}, old, {Name: "nap", Running: 1}, old, old, {Name: "nap"}, old}
		if got := eventsOf[job.DepthEvent](r); !slices.Equal(got, want) {
			r.Errorf("the depths are %v, want %v", got, want)
		}
	})
}

func TestWithNoObserverAFailingStoreIsLoggedOnceAMinute(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	withRig(t, func(r *rig) {
		q := job.New(&flakyStore{Queue: r.store, down: true}, nil)
		r.noting(q, "mail")
		if _, err := q.RunDue(r.Context()); err == nil || logged.Len() > 0 {
			r.Errorf("RunDue returned %v and logged %q, want only the error", err, &logged)
		}
		stop := r.run(q)
		r.sleep(150 * time.Second)
		stop()
		if want := "WARN weir.job.fault op=claim error="; strings.Count(logged.String(), want) != 3 {
			r.Errorf("the log is %q, want %q three times", &logged, want)
		}
	})
}

func TestALoggedRunHasNoID(t *testing.T) {
	text := job.RunEvent{ID: "mail:ada@example.com", Name: "mail", Attempt: 2, Outcome: job.OutcomeDead, Error: "no"}.LogValue().String()
	if strings.Contains(text, "ada") || !strings.Contains(text, "name=mail attempt=2 outcome=dead") {
		t.Errorf("the event is logged as %s", text)
	}
}
