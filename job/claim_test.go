package job_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/filestore"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/store/valkeystore"
)

// openShared opens a Valkey URL or a queue file.
func openShared(t testing.TB, where string) store.Queue {
	if !strings.Contains(where, "://") {
		st, err := filestore.Open(where, nil)
		if err != nil {
			t.Fatal(err)
		}
		return st
	}
	st, err := valkeystore.Open(where, &valkeystore.Options{Timeout: 30 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { st.Close() })
	return st
}

// BenchmarkClaim claims one job from among those that wait, of which half are due
// and half are due tomorrow. Its lease is the shortest, so the job goes to the
// back of those that are due and their number stays the same.
func BenchmarkClaim(b *testing.B) {
	for _, s := range []struct {
		name string
		open func(b *testing.B) store.Queue
	}{
		{"memory", func(*testing.B) store.Queue { return memstore.New(nil) }},
		{"file", func(b *testing.B) store.Queue { return openShared(b, filepath.Join(b.TempDir(), "jobs.db")) }},
		{"valkey", func(b *testing.B) store.Queue { return openShared(b, valkeytest.Start(b, nil).URL()) }},
	} {
		for _, waiting := range []int{1000, 100_000} {
			b.Run(fmt.Sprintf("%s/waiting=%d", s.name, waiting), func(b *testing.B) {
				st := s.open(b)
				for range waiting / 500 {
					batch := make([]*store.Job, 500)
					for i := range batch {
						batch[i] = &store.Job{
							ID: fmt.Sprint("mail:", rand.Uint64()), Name: "mail", State: store.JobPending,
							Delay: time.Duration(i%2) * 24 * time.Hour, Args: []byte(`{"to":"someone@example.com"}`),
						}
					}
					if ok, err := st.PutJobs(b.Context(), batch...); !ok {
						b.Fatal(err)
					}
				}
				for b.Loop() {
					c := store.Claim{Names: []string{"mail"}, Max: 1, Lease: time.Microsecond, Owner: 1}
					if err := st.ClaimJobs(b.Context(), &c); len(c.Jobs) != 1 {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
