package job_test

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/filestore"
	"github.com/weirkit/weir/store/valkeystore"
)

func TestScheduleIsSharedByRacingReplicasOnRealStores(t *testing.T) {
	t.Parallel()
	t.Run("file", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "jobs.db")
		raceReplicas(t, func(now func() time.Time) (store.Queue, error) {
			return filestore.Open(path, &filestore.Options{Now: now})
		})
	})
	t.Run("valkey", func(t *testing.T) { raceOnValkey(t, valkeytest.Start(t, nil).URL()) })
	t.Run("cluster", func(t *testing.T) { raceOnValkey(t, valkeytest.StartCluster(t, nil).URL()) })
}

func raceOnValkey(t *testing.T, url string) {
	raceReplicas(t, func(now func() time.Time) (store.Queue, error) {
		st, err := valkeystore.Open(url, &valkeystore.Options{Now: now, Timeout: 10 * time.Second})
		if err == nil {
			t.Cleanup(func() { st.Close() })
		}
		return st, err
	})
}

// raceReplicas has four replicas look at once, each through a store of its own whose
// clock is years from the machine's.
func raceReplicas(t *testing.T, open func(now func() time.Time) (store.Queue, error)) {
	var hours atomic.Int64
	now := func() time.Time { return time.Date(2040, 1, 1, int(hours.Load()), 30, 0, 0, time.UTC) }
	var mu sync.Mutex
	var ran []int
	var replicas []*job.Queue
	for range 4 {
		st, err := open(now)
		if err != nil {
			t.Fatal(err)
		}
		q := job.New(st, &job.Options{Remember: time.Minute})
		err = job.Define(q, "report", func(_ context.Context, run *job.Run, _ struct{}) error {
			mu.Lock()
			defer mu.Unlock()
			ran = append(ran, run.Occurrence().Hour())
			return nil
		}, nil).Schedule(job.Schedule{Cron: "7 */2 * * *"}, struct{}{})
		if err != nil {
			t.Fatal(err)
		}
		replicas = append(replicas, q)
	}
	for _, hour := range []int64{0, 1, 2, 3, 4, 6, 8, 19, 19, 20} {
		hours.Store(hour)
		var wg sync.WaitGroup
		for _, q := range replicas {
			wg.Go(func() {
				if _, err := q.RunDue(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
	if want := []int{2, 4, 6, 8, 18, 20}; !slices.Equal(ran, want) {
		t.Errorf("ran for the hours %v, want %v", ran, want)
	}
}
