package memstore_test

import (
	"context"
	"fmt"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
)

// A test sets the store's clock, and need not wait for midnight.
func ExampleNew() {
	now := time.Date(2026, 3, 10, 23, 59, 0, 0, time.UTC)
	limiter := weir.New(memstore.New(&memstore.Options{Now: func() time.Time { return now }}), nil)
	daily := policy.FixedWindow("daily", 1, policy.Calendar(policy.Day, time.UTC))
	for range 3 {
		d, err := limiter.Allow(context.Background(), daily.Charge("customer-1", 1))
		fmt.Println(now.Format(time.TimeOnly), d.Allowed, d.RetryAfter, err)
		now = now.Add(30 * time.Second)
	}
	// Output:
	// 23:59:00 true 0s <nil>
	// 23:59:30 false 30s <nil>
	// 00:00:00 true 0s <nil>
}
