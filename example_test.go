package weir_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
)

// noon is a store's clock that stands still, so that the examples' figures do.
func noon() time.Time { return time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC) }

func Example() {
	ctx, customer, kurus := context.Background(), "customer-1", int64(200_000_00)
	istanbul, err := time.LoadLocation("Europe/Istanbul")
	if err != nil {
		log.Fatal(err)
	}
	st := memstore.New(&memstore.Options{Now: noon})

	efts := policy.FixedWindow("eft-count", 5, policy.Calendar(policy.Day, istanbul))
	monthly := policy.FixedWindow("monthly-amount", 300_000_00, policy.Calendar(policy.Month, istanbul))
	limiter := weir.New(st, nil)

	for range 2 {
		d, err := limiter.Allow(ctx, efts.Charge(customer, 1), monthly.Charge(customer, kurus))
		if err != nil {
			log.Fatal(err) // no answer: bad input, a cost that can never fit, or a store that is down
		}
		fmt.Println(d.Allowed, d.RetryAfter, d.Usage(0).Remaining, d.Usage(1).Remaining)
	}
	// Output:
	// true 0s 4 10000000
	// false 513h0m0s 4 10000000
}

func ExampleLimiter_Wait() {
	limiter := weir.New(nil, nil)
	exports := policy.LeakyBucket("exports", 1, time.Hour)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for range 2 {
		_, err := limiter.Wait(ctx, exports.Charge("crm", 1))
		if limited, ok := errors.AsType[*weir.LimitedError](err); ok {
			fmt.Println("come back in", time.Until(limited.RetryAt).Round(time.Minute))
		} else if err == nil {
			fmt.Println("go ahead")
		}
	}
	// Output:
	// go ahead
	// come back in 1h0m0s
}

func ExampleLimiter_Settle() {
	ctx, limiter := context.Background(), weir.New(memstore.New(&memstore.Options{Now: noon}), nil)
	tokens := policy.TokenBucket("tokens", 90_000, time.Minute)

	d, err := limiter.Wait(ctx, tokens.Charge("team", 8000)) // an estimate
	if err != nil {
		log.Fatal(err)
	}
	err = limiter.Settle(ctx, d.Receipt(), 1234) // what it really cost

	d, _ = limiter.Peek(ctx, tokens.Charge("team", 0))
	fmt.Println(d.Usage(0).Used, err)
	// Output: 1234 <nil>
}

// A receipt that is kept with the transfer can be refunded by any process, once.
func ExampleLimiter_Refund() {
	ctx, st := context.Background(), memstore.New(nil)
	amount := policy.SlidingLog("instant-amount", 100_00, 24*time.Hour)
	d, _ := weir.New(st, nil).Allow(ctx, amount.Charge("customer-1", 60_00))
	saved, _ := json.Marshal(d.Receipt())

	var receipt weir.Receipt
	if err := json.Unmarshal(saved, &receipt); err != nil {
		log.Fatal(err)
	}
	limiter := weir.New(st, nil)
	if err := limiter.Refund(ctx, receipt); err != nil {
		log.Fatal(err)
	}
	d, _ = limiter.Peek(ctx, amount.Charge("customer-1", 0))
	fmt.Println(d.Usage(0).Remaining)
	// Output: 10000
}

func ExampleLimiter_Decide() {
	ctx, limiter := context.Background(), weir.New(nil, nil)
	amount := policy.SlidingLog("instant-amount", 100_00, 24*time.Hour)
	for range 2 {
		d, err := limiter.Decide(ctx, weir.Request{
			Charges:     []policy.Charge{amount.Charge("customer-1", 60_00)},
			Idempotency: weir.Idempotency{Key: "transfer-17", Fingerprint: "to=TR33"},
		})
		fmt.Println(d.Allowed, d.Replayed, d.Usage(0).Remaining, err)
	}
	// Output:
	// true false 4000 <nil>
	// true true 4000 <nil>
}

func ExampleLimiter_Release() {
	ctx, limiter := context.Background(), weir.New(nil, nil)
	reports := policy.Concurrency("reports", 1)

	first, _ := limiter.Allow(ctx, reports.Charge("customer-1", 1))
	during, _ := limiter.Peek(ctx, reports.Charge("customer-1", 1))
	err := limiter.Release(ctx, first.Receipt())
	after, _ := limiter.Peek(ctx, reports.Charge("customer-1", 1))
	fmt.Println(first.Allowed, during.Allowed, after.Allowed, err)
	// Output: true false true <nil>
}

func ExampleLimiter_Backfill() {
	ctx, limiter, now := context.Background(), weir.New(memstore.New(&memstore.Options{Now: noon}), nil), noon()
	amount := policy.SlidingLog("instant-amount", 100_00, 24*time.Hour)

	err := limiter.Backfill(ctx, amount, "customer-1",
		weir.Spend{At: now.Add(-20 * time.Hour), Cost: 70_00},
		weir.Spend{At: now.Add(-30 * time.Hour), Cost: 90_00}, // no longer counts
	)

	d, _ := limiter.Allow(ctx, amount.Charge("customer-1", 50_00))
	fmt.Println(d.Allowed, d.RetryAfter, err)
	err = limiter.Reset(ctx, amount, "customer-1")
	d, _ = limiter.Allow(ctx, amount.Charge("customer-1", 50_00))
	fmt.Println(d.Allowed, d.RetryAfter, err)
	// Output:
	// false 4h0m0s <nil>
	// true 0s <nil>
}

func ExampleObserverFunc() {
	audit := weir.ObserverFunc(func(_ context.Context, event weir.Event) {
		if e, ok := event.(weir.DecisionEvent); ok {
			for i := range e.Decision.Len() {
				u := e.Decision.Usage(i)
				fmt.Println(u.Key, u.Limit.Name(), u.Cost, e.Result())
			}
		}
	})
	limiter := weir.New(nil, &weir.Options{Observer: audit})

	amount := policy.SlidingLog("instant-amount", 100_00, 24*time.Hour)
	for range 2 {
		_, _ = limiter.Allow(context.Background(), amount.Charge("customer-1", 60_00))
	}
	// Output:
	// customer-1 instant-amount 6000 allowed
	// customer-1 instant-amount 6000 refused
}
