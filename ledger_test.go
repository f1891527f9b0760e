package weir_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

// Callers wait, give up, retry and refund at random on a slow store. At the end
// each counter must hold exactly the transfers that were kept.
func TestCountersAgreeWithALedger(t *testing.T) {
	const quota, year = 150, 365 * 24 * time.Hour
	window, log := policy.FixedWindow("window", quota, policy.Every(10*year)), policy.SlidingLog("log", quota, year)
	slots, pace := policy.Concurrency("slots", 3), policy.LeakyBucket("pace", 100, time.Second)
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			st := newHookedStore()
			st.afterTake = func() { time.Sleep(time.Duration(st.takes.Load()*7919%3000) * time.Microsecond) }
			l := weir.New(st, &weir.Options{MaxWaiters: 12})
			var (
				wg     sync.WaitGroup
				inside atomic.Int32
				kept   [80]atomic.Int64
			)
			transfer := func(r *rand.Rand) {
				id := r.IntN(len(kept))
				cost := int64(id%7 + 1)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(time.Duration(r.IntN(200))*time.Millisecond, cancel)
				d, _ := l.Decide(ctx, weir.Request{
					Charges:     []policy.Charge{window.Charge("k", cost), slots.Charge("k", 1), log.Charge("j", cost), pace.Charge("k", 1), log.Shadow().Charge("k", cost)},
					Idempotency: weir.Idempotency{Key: strconv.Itoa(id)},
					MaxWait:     time.Duration(r.IntN(3)) * 100 * time.Millisecond, Priority: r.IntN(3), MaxQueue: r.IntN(8),
				})
				if !d.Allowed {
					return
				}
				if inside.Add(1) > 3 {
					t.Errorf("seed %d: too many at a time", seed)
				}
				time.Sleep(time.Duration(r.IntN(40)) * time.Millisecond)
				inside.Add(-1)
				if r.IntN(2) == 0 {
					kept[id].Store(cost)
					noError(t, l.Release(ctx, d.Receipt()))
					return
				}
				noError(t, weir.New(st, nil).Refund(ctx, remarshal(t, d.Receipt())))
				noError(t, l.Refund(ctx, d.Receipt()))
			}
			for caller := range uint64(20) {
				wg.Go(func() {
					for r, i := rand.New(rand.NewPCG(seed, caller)), 0; i < 20; i++ {
						transfer(r)
						time.Sleep(10 * time.Millisecond)
					}
				})
			}
			wg.Wait()
			var total int64
			for i := range kept {
				total += kept[i].Load()
			}
			if total == 0 || total > quota {
				t.Errorf("seed %d: %d was kept", seed, total)
			}
			wantUsed(t, l, window, "k", total)
			wantUsed(t, l, log, "j", total)
			wantUsed(t, l, log.Shadow(), "k", total)
			wantUsed(t, l, slots, "k", 0)
		})
	}
}
