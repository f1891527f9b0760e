package job_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store/memstore"
)

func ExampleType_Schedule() {
	ctx := context.Background()
	now := time.Date(2026, 3, 9, 12, 0, 0, 0, time.UTC)
	q := job.New(memstore.New(&memstore.Options{Now: func() time.Time { return now }}), nil)
	istanbul, err := time.LoadLocation("Europe/Istanbul")
	if err != nil {
		log.Fatal(err)
	}

	report := job.Define(q, "report", func(_ context.Context, run *job.Run, team string) error {
		fmt.Println(team, "report for", run.Occurrence().In(istanbul).Format("Monday 15:04"))
		return nil
	}, nil)
	err = report.Schedule(job.Schedule{Cron: "7 9 * * mon-fri", Zone: istanbul}, "sales")
	if err != nil {
		log.Fatal(err)
	}

	// A service calls q.Run. Here the queue looks on Monday, Tuesday and Friday.
	for _, days := range []int{0, 1, 3} {
		now = now.AddDate(0, 0, days)
		if _, err := q.RunDue(ctx); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// sales report for Tuesday 09:07
	// sales report for Friday 09:07
}

func ExampleStagger() {
	schedules := job.Stagger(
		job.Schedule{Name: "contacts", Cron: "0 9 * * *", Jitter: 90 * time.Second},
		job.Schedule{Name: "invoices", Cron: "0 9 * * *", Jitter: 90 * time.Second},
		job.Schedule{Name: "orders", Cron: "0 9 * * *", Jitter: 90 * time.Second},
	)

	for _, s := range schedules {
		next, err := s.Next(time.Date(2026, 3, 9, 0, 0, 0, 0, time.UTC))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(s.Name, next.Format("15:04"))
	}
	// Output:
	// contacts 09:07
	// invoices 09:23
	// orders 09:41
}

func ExampleAudit() {
	findings, err := job.Audit(time.Now(),
		job.Schedule{Name: "poll", Cron: "*/15 * * * *"},
		job.Schedule{Name: "tidy", Cron: "@hourly"},
		job.Schedule{Name: "backup", Cron: "19 3 * * *"},
	)
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings {
		fmt.Printf("%s: change %q to %q\n", f.Schedule.Name, f.Schedule.Cron, f.Proposal)
	}
	// Output:
	// poll: change "*/15 * * * *" to "1-46/15 * * * *"
	// tidy: change "@hourly" to "7 * * * *"
}
