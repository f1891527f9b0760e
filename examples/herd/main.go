// Command herd replays an incident: three jobs share one API key, all start at
// 09:00, and all are refused. It then shows two cures, and retries the incident's
// dead letters. The provider is local, and a minute passes in a second.
//
//	go run ./examples/herd
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/transport"
)

// A setup is one way to run the three jobs.
type setup struct {
	schedules []job.Schedule
	backoff   policy.Backoff
	client    *http.Client
}

// naive is the incident. The seconds are what three machines took to start up.
func naive(base http.RoundTripper) setup {
	return setup{
		schedules: []job.Schedule{
			{Name: "contacts", Cron: "0 9 * * *", Delay: 3 * time.Second},
			{Name: "invoices", Cron: "0 9 * * *", Delay: 11 * time.Second},
			{Name: "orders", Cron: "0 9 * * *", Delay: 19 * time.Second},
		},
		backoff: policy.NoRetry(),
		client:  &http.Client{Transport: base},
	}
}

// staggered keeps the jobs apart, and needs to know nothing of the limit.
func staggered(base http.RoundTripper) setup {
	s := naive(base)
	s.schedules = job.Stagger(s.schedules...)
	for i := range s.schedules {
		s.schedules[i].Jitter = 90 * time.Second
	}
	s.backoff = policy.Exponential(2*time.Second, 4, 3)
	return s
}

// shared leaves the jobs at 09:00, and has their calls take turns. Jobs in separate
// programs would each set Options.Limiter to a limiter on one Valkey.
func shared(base http.RoundTripper, minute time.Duration) setup {
	s := naive(base)
	s.client.Transport = transport.Pace(base, &transport.Options{
		Rules: []transport.Rule{{Limit: policy.LeakyBucket("provider", 12, minute)}},
	})
	return s
}

func play(ctx context.Context, w *world, base http.RoundTripper) error {
	fmt.Fprintf(w.out, "The provider allows %d calls a minute. Each of three jobs makes %d.\n", allowance, callsPerJob)

	fmt.Fprintln(w.out, "\n1. All at 09:00, with nothing to protect them")
	incident, err := w.morning(ctx, naive(base))
	if err != nil {
		return err
	}
	fmt.Fprintln(w.out, "\n2. Stagger, jitter and backoff alone")
	if _, err := w.morning(ctx, staggered(base)); err != nil {
		return err
	}
	fmt.Fprintln(w.out, "\n3. All at 09:00, with a shared limit alone")
	paced := shared(base, w.clock.real(time.Minute))
	if _, err := w.morning(ctx, paced); err != nil {
		return err
	}

	fmt.Fprintln(w.out, "\n4. The dead letters of 1, retried through the shared limit")
	paced.schedules = nil
	q, err := w.queue(incident, paced)
	if err != nil {
		return err
	}
	if _, err := q.RetryAll(ctx, ""); err != nil {
		return err
	}
	if _, err := q.RunDue(ctx); err != nil {
		return err
	}
	return w.report(ctx, q)
}

func run(ctx context.Context, out io.Writer) error {
	w := newWorld(out, 60)
	server := httptest.NewServer(w.provider)
	defer server.Close()
	w.url = server.URL
	return play(ctx, w, server.Client().Transport)
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
