package weir_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
)

// A crowd starts waiters one after another in a bubble, and notes when each ends.
type crowd struct {
	t       *testing.T
	limiter *weir.Limiter
	start   time.Time
	wg      sync.WaitGroup
	ends    []*ending
}

type ending struct {
	weir.Decision
	at  time.Duration
	err error
}

func newCrowd(t *testing.T, limiter *weir.Limiter) *crowd {
	return &crowd{t: t, limiter: limiter, start: time.Now()}
}

func (c *crowd) request(ctx context.Context, r weir.Request) *ending {
	e := &ending{}
	c.ends = append(c.ends, e)
	c.wg.Go(func() {
		e.Decision, e.err = c.limiter.Decide(ctx, r)
		e.at = time.Since(c.start)
	})
	synctest.Wait()
	return e
}

func (c *crowd) wait(charges ...policy.Charge) *ending {
	return c.request(c.t.Context(), weir.Request{Charges: charges, MaxWait: weir.Forever})
}

// wantEnds checks the second at which each waiter ended.
func (c *crowd) wantEnds(seconds ...float64) {
	c.t.Helper()
	c.wg.Wait()
	var got []float64
	for _, e := range c.ends {
		got = append(got, e.at.Seconds())
	}
	if !slices.Equal(got, seconds) {
		c.t.Errorf("the waiters ended at seconds %v, want %v", got, seconds)
	}
}

func TestWaitersGoInOrderSoALargeCostIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := policy.TokenBucket("l", 10, 10*time.Second)
		c := newCrowd(t, weir.New(nil, nil))
		c.wait(l.Charge("k", 8))
		large := c.wait(l.Charge("k", 10))
		c.wait(l.Charge("k", 1)) // would fit at once
		c.wait(l.Charge("k", 2))
		c.wait(l.Charge("another", 1))
		c.wantEnds(0, 8, 9, 11, 0)
		if !large.Allowed || large.Waited != 8*time.Second {
			t.Errorf("allowed %v after %v", large.Allowed, large.Waited)
		}
	})
}

func TestHigherPriorityGoesFirstAndDisplacesFromAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := policy.LeakyBucket("l", 1, time.Second)
		c := newCrowd(t, weir.New(nil, nil))
		for _, priority := range []int{0, 0, 0, 5, 0, 5} {
			c.request(t.Context(), weir.Request{Charges: []policy.Charge{l.Charge("k", 1)}, MaxWait: time.Minute, MaxQueue: 3, Priority: priority})
		}
		c.wantEnds(0, 3, 0, 1, 0, 2)
		for i, e := range c.ends {
			if overflow := i == 2 || i == 4; e.Overflow != overflow || e.Allowed == overflow || overflow && (e.RetryAfter != 4*time.Second || !errors.Is(e.Err(), weir.ErrFull)) {
				t.Errorf("request %d: allowed %v, overflow %v, retry after %v", i, e.Allowed, e.Overflow, e.RetryAfter)
			}
		}
	})
}

func TestWaitersAreBoundedInTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := policy.LeakyBucket("l", 1, time.Second)
		c := newCrowd(t, weir.New(nil, &weir.Options{MaxWaiters: 2}))
		for _, key := range []string{"a", "a", "b", "b", "c"} {
			c.wait(l.Charge(key, 1))
		}
		if _, err := c.limiter.Wait(t.Context(), l.Charge("c", 1)); !errors.Is(err, weir.ErrFull) {
			t.Errorf("error %v, want ErrFull", err)
		}
		c.wantEnds(0, 1, 0, 1, 0)
	})
}

func TestACancelledWaiterSpendsNothingAndLetsTheNextGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := policy.TokenBucket("l", 10, 10*time.Second)
		c := newCrowd(t, weir.New(nil, nil))
		c.wait(l.Charge("k", 10))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(3*time.Second, cancel)
		cancelled := c.request(ctx, weir.Request{Charges: []policy.Charge{l.Charge("k", 10)}, MaxWait: weir.Forever})
		c.wait(l.Charge("k", 2))
		c.wantEnds(0, 3, 3)
		if cancelled.Allowed || !errors.Is(cancelled.err, context.Canceled) {
			t.Errorf("allowed %v, error %v", cancelled.Allowed, cancelled.err)
		}
		wantUsed(t, c.limiter, l, "k", 9)
	})
}

func TestWaitFailsAtOnceIfItsTurnComesAfterTheDeadline(t *testing.T) {
	for _, l := range []policy.Limit{
		policy.TokenBucket("l", 1, time.Second), policy.TokenBucket("l", 1, time.Second).Stepped(), policy.LeakyBucket("l", 1, time.Second),
		policy.FixedWindow("l", 1, policy.Every(time.Second)), policy.SlidingLog("l", 1, time.Second),
	} {
		for _, ahead := range []int{1, 5} {
			synctest.Test(t, func(t *testing.T) {
				c := newCrowd(t, weir.New(nil, nil))
				for range ahead {
					c.wait(l.Charge("k", 1))
				}
				turn := time.Duration(ahead) * time.Second
				ctx, cancel := context.WithTimeout(t.Context(), turn-time.Millisecond)
				defer cancel()
				d, err := c.limiter.Wait(ctx, l.Charge("k", 1))
				limited, ok := errors.AsType[*weir.LimitedError](err)
				if !ok || !errors.Is(err, context.DeadlineExceeded) || time.Since(c.start) != 0 || time.Until(limited.RetryAt) != turn || d.RetryAfter != turn {
					t.Errorf("%v behind %d: error %v after %v", l, ahead, err, time.Since(c.start))
				}
				inTime := c.request(t.Context(), weir.Request{Charges: []policy.Charge{l.Charge("k", 1)}, MaxWait: turn})
				if c.wg.Wait(); !inTime.Allowed || inTime.at != turn {
					t.Errorf("%v behind %d: allowed %v at %v", l, ahead, inTime.Allowed, inTime.at)
				}
			})
		}
	}
}

func TestOneCustomersWaitDoesNotBlockASharedLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, site := policy.SlidingLog("own", 1, time.Hour), policy.LeakyBucket("site", 1, time.Second)
		c := newCrowd(t, weir.New(nil, nil))
		for _, customer := range []string{"a", "b", "a", "c", "d"} {
			c.wait(own.Charge(customer, 1), site.Charge("all", 1))
		}
		c.wantEnds(0, 1, 3600, 2, 3)
	})
}

func TestAWaiterOnTwoBusyCountersIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := policy.LeakyBucket("l", 1, time.Second)
		c := newCrowd(t, weir.New(nil, nil))
		ctx, cancel := context.WithCancel(t.Context())
		for _, key := range []string{"a", "b"} {
			c.wg.Go(func() {
				for ctx.Err() == nil {
					_, _ = c.limiter.Wait(ctx, l.Charge(key, 1))
				}
			})
			time.Sleep(500 * time.Millisecond)
		}
		d, err := c.limiter.Decide(ctx, weir.Request{Charges: []policy.Charge{l.Charge("a", 1), l.Charge("b", 1)}, MaxWait: 10 * time.Second})
		cancel()
		if c.wg.Wait(); err != nil || !d.Allowed {
			t.Errorf("allowed %v after %v, error %v", d.Allowed, d.Waited, err)
		}
	})
}

func TestWhatIsGivenBackReachesAWaiter(t *testing.T) {
	tests := []struct {
		limit  policy.Limit
		remote bool
		at     float64
	}{
		{policy.SlidingLog("l", 1, time.Minute), false, 2},
		{policy.SlidingLog("l", 1, time.Minute), true, 15},
		{policy.Concurrency("l", 1), false, 2},
		{policy.Concurrency("l", 1), true, 2.25},
	}
	for _, tt := range tests {
		synctest.Test(t, func(t *testing.T) {
			st := memstore.New(nil)
			c := newCrowd(t, weir.New(st, nil))
			holder := c.limiter
			if tt.remote {
				holder = weir.New(st, nil)
			}
			d := mustAdmit(t, holder, tt.limit.Charge("k", 1))
			e := c.wait(tt.limit.Charge("k", 1))
			time.Sleep(2 * time.Second)
			noError(t, holder.Refund(t.Context(), d.Receipt()))
			if c.wg.Wait(); !e.Allowed || e.at.Seconds() < 2 || e.at.Seconds() > tt.at {
				t.Errorf("%v, remote %v: allowed %v at %v, want it by second %v", tt.limit, tt.remote, e.Allowed, e.at, tt.at)
			}
			noError(t, c.limiter.Release(t.Context(), e.Receipt()))
		})
	}
}

func TestAWaitForAConcurrencyLimitEndsAtMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := policy.Concurrency("slots", 1).Charge("k", 1)
		c := newCrowd(t, weir.New(nil, nil))
		holder := mustAdmit(t, c.limiter, slots)
		for _, most := range []time.Duration{3 * time.Second, 2 * time.Second} {
			c.request(t.Context(), weir.Request{Charges: []policy.Charge{slots}, MaxWait: most})
		}
		c.wantEnds(3, 2)
		for _, e := range c.ends {
			if e.Allowed || e.err != nil || e.RetryAfter != time.Second || !e.Usage(0).Refused {
				t.Errorf("allowed %v, retry after %v, error %v", e.Allowed, e.RetryAfter, e.err)
			}
		}
		noError(t, c.limiter.Release(t.Context(), holder.Receipt()))
	})
}

func TestTenThousandWaitersCostAboutOneCallForEachAdmission(t *testing.T) {
	const waiters = 10_000
	for _, l := range []policy.Limit{policy.LeakyBucket("l", 100, time.Second), policy.TokenBucket("l", 100, time.Second), policy.SlidingLog("l", 100, time.Second)} {
		synctest.Test(t, func(t *testing.T) {
			st := newHookedStore()
			limiter := weir.New(st, nil)
			var wg sync.WaitGroup
			for range waiters {
				wg.Go(func() {
					if _, err := limiter.Wait(t.Context(), l.Charge("k", 1)); err != nil {
						t.Error(err)
					}
				})
			}
			start := time.Now()
			wg.Wait()
			if calls, took := st.takes.Load(), time.Since(start); calls > waiters*21/20 || took < 99*time.Second || took > 100*time.Second {
				t.Errorf("%v: %d calls in %v", l, calls, took)
			}
		})
	}
}

func TestALateWaiterKeepsALeakyBucketsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := newHookedStore()
		l := policy.LeakyBucket("l", 1, time.Millisecond)
		c := newCrowd(t, weir.New(st, nil))
		st.afterTake = func() {
			if st.takes.Load()%10 == 5 {
				time.Sleep(4 * time.Millisecond) // as a timer or a store that is slow
			}
		}
		for range 101 {
			c.wait(l.Charge("k", 1))
		}
		if c.wg.Wait(); c.ends[100].at != 100*time.Millisecond {
			t.Errorf("the last was admitted at %v, want 100ms", c.ends[100].at)
		}
	})
}
