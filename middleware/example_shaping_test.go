package middleware_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/middleware"
	"github.com/weirkit/weir/policy"
)

func ExampleQueue() {
	guard, err := middleware.New(nil, middleware.Config{
		Key: middleware.Constant("search"),
		Rules: []middleware.Rule{{
			Limit: policy.LeakyBucket("search", 50, time.Second),
			Queue: &middleware.Queue{
				Size:    200,
				MaxWait: 5 * time.Second,
				Status:  http.StatusServiceUnavailable,
				Priority: func(r *middleware.Request) int {
					if r.Value("plan") == "gold" {
						return 1
					}
					return 0
				},
			},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}

	// Each is held for its turn, 20 ms after the one before.
	fmt.Println(post(guard, ok, "").Code, post(guard, ok, "").Code, post(guard, ok, "").Code)
	// Output: 200 200 200
}

func Example_concurrency() {
	guard, err := middleware.New(nil, middleware.Config{
		Key:   middleware.ClientIP(),
		Rules: []middleware.Rule{{Limit: policy.Concurrency("exports", 1)}},
	})
	if err != nil {
		log.Fatal(err)
	}

	post(guard, func(http.ResponseWriter, *http.Request) { fmt.Println("during:", post(guard, ok, "").Code) }, "")
	fmt.Println("after:", post(guard, ok, "").Code)
	// Output:
	// during: 429
	// after: 200
}

func ExampleRule_tiers() {
	planOf := func(r *middleware.Request) string { return r.Header.Get("X-Plan") } // stands in for a look-up
	limiter := weir.New(atNoon(), nil)

	standard := policy.FixedWindow("writes", 5, policy.Every(time.Hour))
	plans := map[string]policy.Limit{"gold": standard.WithQuota(20)}
	guard, err := middleware.New(limiter, middleware.Config{
		Key: middleware.ClientIP(),
		Rules: []middleware.Rule{{
			Limit:     standard, // for a plan that is not in the map
			LimitFunc: func(r *middleware.Request) policy.Limit { return plans[planOf(r)] },
			When:      func(r *middleware.Request) bool { return r.Method != http.MethodGet },
		}},
		Exempt: func(r *middleware.Request) bool { return planOf(r) == "staff" },
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, plan := range []string{"free", "staff", "gold"} {
		fmt.Println(plan, post(guard, ok, "", "X-Plan", plan).Header().Values("RateLimit"))
	}
	// Output:
	// free ["writes";r=4;t=3600;a=4;w=3600]
	// staff []
	// gold ["writes";r=18;t=3600;a=18;w=3600]
}

func ExampleRule_shadow() {
	report := weir.ObserverFunc(func(_ context.Context, e weir.Event) {
		if e, ok := e.(weir.DecisionEvent); ok {
			for i := range e.Decision.Len() {
				if u := e.Decision.Usage(i); u.Limit.IsShadow() && u.Refused {
					fmt.Println("would be refused by", u.Limit.Name())
				}
			}
		}
	})
	api := policy.SlidingLog("api", 100, time.Minute)
	guard, err := middleware.New(weir.New(nil, &weir.Options{Observer: report}), middleware.Config{
		Key:   middleware.ClientIP(),
		Rules: []middleware.Rule{{Limit: api}, {Limit: api.WithQuota(1).Shadow()}},
	})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(post(guard, ok, "").Code)
	fmt.Println(post(guard, ok, "").Code)
	// Output:
	// 200
	// would be refused by api
	// 200
}
