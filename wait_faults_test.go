package weir_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

// wantTurnWithin waits for the charges, and releases any leases.
func wantTurnWithin(t *testing.T, l *weir.Limiter, most time.Duration, charges ...policy.Charge) {
	t.Helper()
	d, err := l.Decide(t.Context(), weir.Request{Charges: charges, MaxWait: most})
	if err != nil || !d.Allowed {
		t.Errorf("refused after %v, for %v more; error %v", d.Waited, d.RetryAfter, err)
	}
	noError(t, l.Release(t.Context(), d.Receipt()))
}

// waitInBackground waits until the test ends, if need be.
func waitInBackground(t *testing.T, l *weir.Limiter, charges ...policy.Charge) {
	go func() {
		d, _ := l.Wait(t.Context(), charges...)
		_ = l.Release(t.Context(), d.Receipt())
	}()
	synctest.Wait()
}

func TestARefundJustAfterARefusalIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := newHookedStore()
		l, charge := weir.New(st, nil), policy.SlidingLog("l", 1, time.Hour).Charge("k", 1)
		first := mustAdmit(t, l, charge)
		st.afterTake = func() { noError(t, l.Refund(t.Context(), first.Receipt())) }
		if d, err := l.Wait(t.Context(), charge); err != nil || d.Waited != 0 {
			t.Errorf("waited %v, error %v", d.Waited, err)
		}
	})
}

func TestWaitersInAnotherLineDoNotPassALargeCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := weir.New(nil, nil)
		tokens, pace := policy.TokenBucket("tokens", 10, time.Second), policy.LeakyBucket("pace", 10, time.Second)
		mustAdmit(t, l, tokens.Charge("all", 9))
		for range 30 {
			go func() {
				for t.Context().Err() == nil {
					_, _ = l.Wait(t.Context(), pace.Charge("a", 1), tokens.Charge("all", 1))
				}
			}()
		}
		time.Sleep(time.Second)
		wantTurnWithin(t, l, 5*time.Second, tokens.Charge("all", 10))
	})
}

func TestAWaiterForALeaseDoesNotHoldASharedLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := weir.New(nil, nil)
		slot, pace := policy.Concurrency("slots", 1).Charge("a", 1), policy.LeakyBucket("pace", 1, time.Second).Charge("all", 1)
		held := mustAdmit(t, l, slot)
		waitInBackground(t, l, slot, pace)
		time.Sleep(time.Second)
		mustAdmit(t, l, pace)
		noError(t, l.Release(t.Context(), held.Receipt())) // the waiter moves to the pace
		synctest.Wait()
		held = mustAdmit(t, l, slot)
		time.Sleep(2 * time.Second) // and back
		wantTurnWithin(t, l, time.Millisecond, pace)
		noError(t, l.Release(t.Context(), held.Receipt()))
	})
}

func TestAWaiterWhoseOwnWaitGrowsGivesUpASharedLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := weir.New(nil, nil)
		own, pace := policy.TokenBucket("own", 1, time.Second).Charge("a", 1), policy.LeakyBucket("pace", 1, time.Second).Charge("all", 1)
		mustAdmit(t, l, own)
		waitInBackground(t, l, own, pace)
		time.Sleep(500 * time.Millisecond)
		mustAdmit(t, l, pace) // at 1 s the waiter moves to the pace
		time.Sleep(700 * time.Millisecond)
		d := mustAdmit(t, l, own) // at 1.5 s it moves back, and keeps both places
		time.Sleep(500 * time.Millisecond)
		noError(t, l.Settle(t.Context(), d.Receipt(), 3600))
		wantTurnWithin(t, l, time.Second, pace)
	})
}

func TestARetryThatIsPaidForDoesNotQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, charge := weir.New(nil, nil), policy.SlidingLog("l", 1, time.Hour).Charge("k", 1)
		for i, key := range []string{"first", "first", "second"} {
			d, err := l.Decide(t.Context(), weir.Request{Charges: []policy.Charge{charge}, Idempotency: weir.Idempotency{Key: key}, MaxWait: time.Minute})
			if err != nil || d.Allowed != (i < 2) || d.Replayed != (i == 1) {
				t.Errorf("request %d: allowed %v, replayed %v, error %v", i, d.Allowed, d.Replayed, err)
			}
			waitInBackground(t, l, charge)
		}
	})
}

func TestEachWaiterAheadIsPricedAtItsOwnQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, basic := weir.New(nil, nil), policy.LeakyBucket("l", 1, time.Second)
		for range 50 {
			waitInBackground(t, l, basic.WithQuota(100).Charge("k", 1))
		}
		wantTurnWithin(t, l, 500*time.Millisecond, basic.Charge("k", 1))
	})
}

func wantPanic(t *testing.T, f func()) {
	defer func() {
		if recover() == nil {
			t.Error("there was no panic")
		}
	}()
	f()
}

func TestAPanicLeavesNoPlaceInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := newHookedStore()
		l, pace := weir.New(st, nil), policy.LeakyBucket("pace", 1, time.Second).Charge("k", 1)
		mustAdmit(t, l, pace)
		st.afterTake = func() {
			if st.takes.Load() == 3 {
				panic("in the store")
			}
		}
		wantPanic(t, func() { _, _ = l.Wait(t.Context(), pace) })
		wantTurnWithin(t, l, time.Second, pace)
	})
}

func TestAnObserversPanicLeavesNoLease(t *testing.T) {
	st, slots := newHookedStore(), policy.Concurrency("slots", 1)
	l := weir.New(st, &weir.Options{Observer: weir.ObserverFunc(func(context.Context, weir.Event) { panic("in the observer") })})
	wantPanic(t, func() { _, _ = l.Allow(t.Context(), slots.Charge("k", 1)) })
	wantUsed(t, weir.New(st, nil), slots, "k", 0)
}
