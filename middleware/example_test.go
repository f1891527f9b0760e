package middleware_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/adapters/nethttp"
	"github.com/weirkit/weir/middleware"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
)

// post sends JSON through a guard. The headers are names and values in turn.
func post(guard *middleware.Guard, handler http.HandlerFunc, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	nethttp.Middleware(guard)(handler).ServeHTTP(w, r)
	return w
}

func ok(http.ResponseWriter, *http.Request) {}

func atNoon() *memstore.Store {
	return memstore.New(&memstore.Options{Now: func() time.Time { return time.Date(2026, 3, 31, 12, 0, 0, 0, time.UTC) }})
}

func Example() {
	limiter := weir.New(atNoon(), nil)
	efts := policy.FixedWindow("eft-count", 5, policy.Calendar(policy.Day, time.UTC))
	monthly := policy.FixedWindow("monthly-amount", 300_000_00, policy.Calendar(policy.Month, time.UTC))

	guard, err := middleware.New(limiter, middleware.Config{
		Key: middleware.Header("X-Customer"),
		Rules: []middleware.Rule{
			{Limit: efts},
			{Limit: monthly, Cost: middleware.JSONAmount("amount", 2)},
		},
		RefundIf: middleware.ClientError,
	})
	if err != nil {
		log.Fatal(err)
	}

	eft := func(_ http.ResponseWriter, r *http.Request) {
		kurus, ok := middleware.Charged(r.Context(), "monthly-amount")
		fmt.Println(kurus, ok)
	}

	post(guard, eft, `{"amount":"250000.50"}`, "X-Customer", "ada")
	w := post(guard, eft, `{"amount":60000}`, "X-Customer", "ada")
	fmt.Println(w.Code, w.Header().Get("Retry-After"), w.Header().Get("RateLimit"))
	fmt.Print(w.Body)
	// Output:
	// 25000050 true
	// 429 43200 "eft-count";r=4;t=43200;a=4;w=43200
	// {"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","title":"Too Many Requests","status":429,"detail":"the request is over the limit \"monthly-amount\"","retry-after":43200,"violated-policies":["monthly-amount"],"limits":[{"name":"monthly-amount","quota":300000.00,"remaining":49999.50}]}
}

func ExampleClientIP() {
	guard, err := middleware.New(nil, middleware.Config{
		Key:   middleware.ClientIP("192.0.2.0/24"),
		Rules: []middleware.Rule{{Limit: policy.TokenBucket("per-ip", 20, time.Minute)}},
	})
	if err != nil {
		log.Fatal(err)
	}

	post(guard, func(_ http.ResponseWriter, r *http.Request) {
		d, _ := middleware.Decision(r.Context())
		fmt.Println(d.Usage(0).Key, d.Usage(0).Remaining)
	}, "", "X-Forwarded-For", "198.51.100.1, 2001:db8::7")
	// Output: 2001:db8::/64 19
}

func ExampleConfig_idempotency() {
	guard, err := middleware.New(nil, middleware.Config{
		Key:            middleware.ClientIP(),
		Rules:          []middleware.Rule{{Limit: policy.SlidingLog("orders", 1, time.Hour)}},
		IdempotencyKey: middleware.Header("Idempotency-Key"),
	})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(post(guard, ok, `{"item":1}`, "Idempotency-Key", "a").Code)
	fmt.Println(post(guard, ok, `{"item":1}`, "Idempotency-Key", "a").Code)
	fmt.Println(post(guard, ok, `{"item":2}`, "Idempotency-Key", "a").Code)
	fmt.Println(post(guard, ok, `{"item":2}`, "Idempotency-Key", "b").Code)
	// Output:
	// 200
	// 200
	// 422
	// 429
}

func ExampleRule_noRefund() {
	guard, err := middleware.New(nil, middleware.Config{
		Key: middleware.ClientIP(),
		Rules: []middleware.Rule{
			{Limit: policy.SlidingLog("attempts", 2, time.Hour), NoRefund: true},
			{Limit: policy.SlidingLog("amount", 100_00, time.Hour), Cost: middleware.JSONAmount("amount", 2)},
		},
		RefundIf: middleware.ClientError,
	})
	if err != nil {
		log.Fatal(err)
	}

	decline := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusPaymentRequired) }
	for range 3 {
		fmt.Println(post(guard, decline, `{"amount":100}`).Code)
	}
	// Output:
	// 402
	// 402
	// 429
}

func ExampleJoin() {
	guard, err := middleware.New(nil, middleware.Config{
		Key:   middleware.Join(middleware.Header("X-Tenant"), middleware.FirstOf(middleware.Header("X-User"), middleware.ClientIP())),
		Rules: []middleware.Rule{{Limit: policy.TokenBucket("api", 20, time.Minute)}},
	})
	if err != nil {
		log.Fatal(err)
	}

	printKey := func(_ http.ResponseWriter, r *http.Request) {
		d, _ := middleware.Decision(r.Context())
		fmt.Println(d.Usage(0).Key)
	}
	post(guard, printKey, "", "X-Tenant", "shop", "X-User", "ada")
	post(guard, printKey, "", "X-Tenant", "shop")
	fmt.Println(post(guard, printKey, "").Code)
	// Output:
	// shop|0:ada
	// shop|1:192.0.2.1
	// 400
}

func ExampleCostFunc() {
	rows := middleware.CostFunc(func(r *middleware.Request) (int64, error) {
		var batch []json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			return 0, &middleware.Refusal{Status: http.StatusBadRequest, Detail: "the body must be a JSON array"}
		}
		return int64(len(batch)), nil
	})
	guard, err := middleware.New(nil, middleware.Config{
		Key:   middleware.ClientIP(),
		Rules: []middleware.Rule{{Limit: policy.SlidingLog("rows", 4, time.Hour), Cost: rows}},
	})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(post(guard, ok, `[1, 2, 3]`).Code, post(guard, ok, `[4, 5]`).Code)
	fmt.Print(post(guard, ok, `{}`).Body)
	// Output:
	// 200 429
	// {"type":"about:blank","title":"Bad Request","status":400,"detail":"the body must be a JSON array"}
}

func ExampleConfig_onStoreFailure() {
	// This store has room for one key, so it fails for a second.
	limiter := weir.New(memstore.New(&memstore.Options{MaxKeys: 1}), nil)
	for _, rule := range []weir.FailureRule{weir.FailDeny, weir.FailLocal, weir.FailAllow} {
		guard, err := middleware.New(limiter, middleware.Config{
			Key:            middleware.Header("X-Customer"),
			Rules:          []middleware.Rule{{Limit: policy.SlidingLog("api", 1, time.Hour)}},
			OnStoreFailure: rule,
		})
		if err != nil {
			log.Fatal(err)
		}
		post(guard, ok, "", "X-Customer", "ada")
		fmt.Println(rule, post(guard, ok, "", "X-Customer", "bob").Code, post(guard, ok, "", "X-Customer", "bob").Code)
	}
	// Output:
	// deny 503 503
	// local 200 429
	// allow 200 200
}
