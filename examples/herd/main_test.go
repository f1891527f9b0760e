package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store/memstore"
)

// direct calls a handler with no socket, which virtual time cannot wait for.
type direct struct{ http.Handler }

func (d direct) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, req)
	return w.Result(), nil
}

func TestTheFourActs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		w := newWorld(&out, 60)
		w.url = "http://provider.test"
		if err := play(t.Context(), w, direct{w.provider}); err != nil {
			t.Fatal(err)
		}
		const clean = "=> 48 calls served, 0 refused, 0 dead letters"
		acts := strings.Split(out.String(), "\n\n")[1:]
		for i, wants := range [][]string{
			{"09:00:03  contacts  starts", "09:00:11  invoices  starts", "09:00:19  orders    starts", "429 Too Many Requests", "dead letter sync:contacts@", "3 dead letters"},
			{clean}, {"09:00:19  orders    starts", clean}, {clean},
		} {
			for _, want := range wants {
				if !strings.Contains(acts[i], want) {
					t.Errorf("%q is not in act %s", want, acts[i])
				}
			}
		}
	})
}

// On a real clock a busy machine changes the counts, and so only the outcomes are held.
func TestOverASocket(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	acts := strings.Split(out.String(), "\n\n")[1:]
	if !strings.Contains(acts[0], ": 429 Too Many Requests") {
		t.Errorf("no refusal became a dead letter in act %s", acts[0])
	}
	for _, act := range acts[1:] {
		if !strings.Contains(act, "is done") || !strings.Contains(act, ", 0 dead letters") {
			t.Errorf("work was left undone in act %s", act)
		}
	}
}

func TestTwoWeeks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup func(http.RoundTripper) setup
		dead  int
	}{
		"naive":     {naive, 14 * 3},
		"staggered": {staggered, 0},
		"shared":    {func(base http.RoundTripper) setup { return shared(base, time.Minute) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(io.Discard, 1)
				w.url, w.poll = "http://provider.test", time.Minute
				st, s := memstore.New(nil), c.setup(direct{w.provider})
				ctx, cancel := context.WithTimeout(t.Context(), 14*24*time.Hour)
				defer cancel()
				var replicas sync.WaitGroup
				for range 2 {
					q, err := w.queue(st, s)
					if err != nil {
						t.Fatal(err)
					}
					replicas.Go(func() {
						if err := q.Run(ctx); err != nil {
							t.Error(err)
						}
					})
				}
				replicas.Wait()

				letters, _, err := job.New(st, nil).DeadLetters(t.Context(), nil)
				if err != nil || len(letters) != c.dead {
					t.Errorf("got %d dead letters and %v, want %d", len(letters), err, c.dead)
				}
				if served, refused := w.provider.tally(); c.dead == 0 && (refused != 0 || served != 14*3*callsPerJob) {
					t.Errorf("%d calls were served and %d refused, want %d and 0", served, refused, 14*3*callsPerJob)
				}
			})
		})
	}
}
