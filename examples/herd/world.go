package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
)

const callsPerJob = 16

// A world is the provider, the jobs that call it, and their clock.
type world struct {
	clock    *clock
	provider *provider
	url      string
	poll     time.Duration

	mu  sync.Mutex
	out io.Writer
}

func newWorld(out io.Writer, speed time.Duration) *world {
	c := &clock{speed: speed, set: time.Now(), setTo: time.Date(2026, 3, 8, 12, 0, 0, 0, time.UTC)}
	return &world{clock: c, provider: &provider{clock: c}, out: out, poll: 5 * time.Millisecond}
}

func (w *world) say(name, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Fprintf(w.out, "   %s  %-8s  %s\n", w.clock.now().Format(time.TimeOnly), name, text)
}

// queue defines the three jobs on st.
func (w *world) queue(st store.Queue, s setup) (*job.Queue, error) {
	// The lease is long because the clock is fast.
	q := job.New(st, &job.Options{Poll: w.poll, Lease: 24 * time.Hour, RetryEvery: w.clock.real(time.Second)})
	type task struct {
		Name     string
		Parallel int
	}
	work := job.Define(q, "sync", func(ctx context.Context, _ *job.Run, t task) error {
		return w.sync(ctx, s.client, t.Name, t.Parallel)
	}, &job.TypeOptions{Backoff: s.backoff})
	for i, schedule := range s.schedules {
		if err := work.Schedule(schedule, task{schedule.Name, []int{8, 6, 5}[i]}); err != nil {
			return nil, err
		}
	}
	return q, nil
}

// sync is a job: it makes its calls a round at a time, and stops at a failure.
func (w *world) sync(ctx context.Context, client *http.Client, name string, parallel int) error {
	w.say(name, fmt.Sprintf("starts, %d calls at a time", parallel))
	for left := callsPerJob; left > 0; left -= parallel {
		errs := make([]error, min(parallel, left))
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() {
				if errs[i] = w.call(ctx, client); errs[i] != nil {
					w.say(name, errs[i].Error())
				}
			})
		}
		wg.Wait()
		for _, err := range errs {
			if err != nil {
				return err
			}
		}
	}
	w.say(name, "is done")
	return nil
}

func (w *world) call(ctx context.Context, client *http.Client) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}

// morning runs the next day's jobs on a new store, skipping the time in which
// nothing happens.
func (w *world) morning(ctx context.Context, s setup) (store.Queue, error) {
	st := memstore.New(&memstore.Options{Now: w.clock.now})
	q, err := w.queue(st, s)
	if err != nil {
		return nil, err
	}
	midnight := w.clock.now().Truncate(24 * time.Hour).Add(24 * time.Hour)
	w.clock.skipTo(midnight)
	if _, err := q.RunDue(ctx); err != nil { // so that the schedules begin at midnight
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- q.Run(running) }()
	for _, schedule := range s.schedules {
		err = errors.Join(err, w.await(ctx, q, schedule, midnight))
	}
	stop()
	return st, errors.Join(err, <-stopped, w.report(ctx, q))
}

// await skips to a schedule's start, and waits until its job is done or dead.
func (w *world) await(ctx context.Context, q *job.Queue, s job.Schedule, midnight time.Time) error {
	start, err := s.Next(midnight)
	if err != nil {
		return err
	}
	w.clock.skipTo(start)
	id := "sync:" + s.Name + "@" + start.Add(-s.Delay).Format(time.RFC3339)
	for ; ; time.Sleep(w.poll) {
		info, err := q.Get(ctx, id)
		if !errors.Is(err, job.ErrNotFound) && (err != nil || info.State == store.JobDone || info.State == store.JobDead) {
			return err
		}
	}
}

func (w *world) report(ctx context.Context, q *job.Queue) error {
	letters, _, err := q.DeadLetters(ctx, nil)
	if err != nil {
		return err
	}
	for _, letter := range letters {
		fmt.Fprintf(w.out, "   dead letter %s: %s\n", letter.ID, letter.Error)
	}
	served, refused := w.provider.tally()
	fmt.Fprintf(w.out, "   => %d calls served, %d refused, %d dead letters\n", served, refused, len(letters))
	return nil
}
