package weir_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
)

// A hookedStore is a memory store that counts its decisions, and can be made to
// fail or to do something just after one.
type hookedStore struct {
	store.Store
	takes     atomic.Int64
	fail      func(t *store.Take) error
	afterTake func()
}

func newHookedStore() *hookedStore { return &hookedStore{Store: memstore.New(nil)} }

func (s *hookedStore) Take(ctx context.Context, t *store.Take) error {
	s.takes.Add(1)
	if s.fail != nil {
		if err := s.fail(t); err != nil {
			return err
		}
	}
	err := s.Store.Take(ctx, t)
	if s.afterTake != nil {
		s.afterTake()
	}
	return err
}

type recorder struct {
	mu     sync.Mutex
	events []weir.Event
}

func (r *recorder) Observe(_ context.Context, e weir.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}

func mustAdmit(t *testing.T, l *weir.Limiter, charges ...policy.Charge) weir.Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), charges...)
	if err != nil || !d.Allowed {
		t.Fatalf("allowed %v, error %v; want an admission", d.Allowed, err)
	}
	return d
}

func wantUsed(t *testing.T, l *weir.Limiter, limit policy.Limit, key string, want int64) {
	t.Helper()
	d, err := l.Peek(t.Context(), limit.Charge(key, 0))
	if got := d.Usage(0).Used; err != nil || got != want {
		t.Fatalf("%v: %d used, error %v; want %d", limit, got, err, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
