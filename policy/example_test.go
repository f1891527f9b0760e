package policy_test

import (
	"fmt"
	"time"

	"github.com/weirkit/weir/policy"
)

func Example() {
	efts := policy.FixedWindow("eft-count", 5, policy.Calendar(policy.Day, time.UTC))
	for _, l := range []policy.Limit{
		policy.TokenBucket("api", 20, time.Minute).WithBurst(40),
		policy.LeakyBucket("writes", 2000, time.Second),
		policy.SlidingLog("amount", 100_00, 24*time.Hour).WithResolution(time.Minute),
		policy.Concurrency("reports", 2),
		efts.WithQuota(20),
		efts.Shadow(),
	} {
		fmt.Println(l)
	}
	fmt.Println(efts.WithBurst(10).Validate())
	// Output:
	// "api" token_bucket: 20 per 1m, burst 40
	// "writes" leaky_bucket: 2000 per 1s
	// "amount" sliding_log: 10000 per 24h, resolution 1m
	// "reports" concurrency: 2 at a time
	// "eft-count" fixed_window: 20 per day in UTC
	// "eft-count" fixed_window: 5 per day in UTC, shadow
	// weir: invalid limit "eft-count": WithBurst applies to a token_bucket, not to a fixed_window
}

func ExampleExponential() {
	backoff := policy.Exponential(time.Second, 3, 4).WithMaxDelay(20 * time.Second).WithJitter(0)
	for retry := 1; retry <= backoff.Retries(); retry++ {
		fmt.Println(backoff.Delay(retry))
	}
	// Output:
	// 1s
	// 3s
	// 9s
	// 20s
}
