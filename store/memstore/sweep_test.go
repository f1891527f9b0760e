package memstore

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

func takeOne(t *testing.T, s *Store, c policy.Charge) (store.Result, error) {
	take := store.Take{ID: 1, Charges: []policy.Charge{c}, Results: make([]store.Result, 1)}
	err := s.Take(t.Context(), &take)
	return take.Results[0], err
}

// fill charges 1 to each of n keys, and checks what each has used afterwards.
func fill(t *testing.T, s *Store, l policy.Limit, prefix string, n int, used int64) {
	t.Helper()
	for i := range n {
		if r, err := takeOne(t, s, l.Charge(prefix+strconv.Itoa(i), 1)); err != nil || r.Used != used {
			t.Fatalf("key %d: %d used, error %v; want %d", i, r.Used, err, used)
		}
	}
}

func TestAnIdleStoreFreesExpiredKeysAndKeepsLiveOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(nil)
		l := policy.SlidingLog("l", 10, time.Minute)
		long := strings.Repeat("k", 50)
		fill(t, s, policy.TokenBucket("b", 10, time.Second), "bucket", 5000, 1)
		fill(t, s, l, "old", 20_000, 1)
		time.Sleep(30 * time.Second)
		fill(t, s, l, long, 1000, 1)
		time.Sleep(40 * time.Second)
		if n := s.counters.Load(); n != 1000 {
			t.Fatalf("%d counters are left, want 1000", n)
		}
		fill(t, s, l, long, 1000, 2)
		time.Sleep(2 * time.Minute)
		for i := range s.shards {
			sh := &s.shards[i]
			sh.mu.Lock()
			if len(sh.tables) != 0 {
				t.Errorf("shard %d still has %d tables", i, len(sh.tables))
			}
			sh.mu.Unlock()
		}
	})
}

func TestOnACustomClockDecisionsFreeKeysInSmallSteps(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	s := New(&Options{Now: func() time.Time { return now }})
	l := policy.FixedWindow("l", 1000, policy.Every(time.Minute))
	fill(t, s, l, "old", 20_000, 1)
	now = now.Add(2 * time.Hour)
	for used := int64(1); used <= 100; used++ {
		before := s.counters.Load()
		fill(t, s, l, "new", 1, used)
		if freed := before - s.counters.Load(); freed > stepBudget {
			t.Fatalf("one decision freed %d keys", freed)
		}
	}
	if n := s.counters.Load(); n != 1 {
		t.Errorf("%d counters are left, want 1", n)
	}
}

func TestAFullStoreRefusesNewKeysAndEvictsNoLiveOne(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	s := New(&Options{MaxKeys: 100, Now: func() time.Time { return now }})
	l := policy.SlidingLog("l", 10, time.Minute)
	fill(t, s, l, "k", 100, 1)
	for i := range 1000 {
		if _, err := takeOne(t, s, l.Charge("new"+strconv.Itoa(i), 1)); !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), "100 live counters") {
			t.Fatalf("error %v, want one that names the bound", err)
		}
	}
	both := store.Take{ID: 2, Charges: []policy.Charge{l.Charge("k0", 1), l.Charge("new", 1)}, Results: make([]store.Result, 2)}
	if err := s.Take(t.Context(), &both); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("error %v, want ErrUnavailable", err)
	}
	fill(t, s, l, "k", 100, 2)
	now = now.Add(2 * time.Minute)
	fill(t, s, l, "new", 100, 1)
}

func TestAFullStoreLeavesARefundToBeRepeated(t *testing.T) {
	s := New(&Options{MaxKeys: 1})
	c := policy.SlidingLog("l", 10, time.Hour).Charge("k", 1)
	for id, want := range []error{nil, store.ErrUnavailable, store.ErrUnavailable} {
		r, _ := takeOne(t, s, c)
		if err := s.Settle(t.Context(), &store.Settlement{ID: uint64(id + 1), Items: []store.Item{{Charge: c, Mark: r.Mark}}}); !errors.Is(err, want) {
			t.Fatalf("refund %d: error %v, want %v", id, err, want)
		}
	}
	if r, _ := takeOne(t, s, c); r.Used != 3 {
		t.Errorf("%d used, want 3", r.Used)
	}
}

func TestAStoreNeedsNoClose(t *testing.T) {
	s := New(nil)
	fill(t, s, policy.SlidingLog("l", 10, time.Hour), "k", 10, 1)
	ref := weak.Make(s)
	runtime.GC()
	runtime.GC()
	if ref.Value() != nil {
		t.Error("the store is still alive")
	}
}

func TestTheClockFollowsAStepOfTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		c.start(nil)
		c.offset.Add(int64(-time.Hour)) // as after a suspend
		time.Sleep(resync)
		if got, want := c.now(), time.Now().UnixMicro(); got != want {
			t.Errorf("the clock reads %d, want %d", got, want)
		}
	})
}

func TestShadowsDoNotCrowdOutEnforcedCounters(t *testing.T) {
	s := New(&Options{MaxKeys: 10})
	l := policy.SlidingLog("l", 10, time.Hour)
	fill(t, s, l.Shadow(), "k", 10, 1)
	fill(t, s, l, "k", 10, 1)
}

func TestACounterThatWasResetIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(&Options{MaxKeys: 1})
		l := policy.FixedWindow("l", 1, policy.Calendar(policy.Year, time.UTC))
		fill(t, s, l, "a", 1, 1)
		if err := s.Reset(t.Context(), l, "a0"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		fill(t, s, l, "b", 1, 1)
	})
}
