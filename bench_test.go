package weir_test

import (
	"context"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

func BenchmarkAllow(b *testing.B) {
	const plenty = 1e12
	for _, l := range []policy.Limit{
		policy.TokenBucket("l", plenty, time.Hour),
		policy.LeakyBucket("l", plenty, time.Second),
		policy.FixedWindow("l", plenty, policy.Calendar(policy.Day, time.UTC)),
		policy.SlidingLog("l", plenty, time.Hour).WithResolution(time.Second),
	} {
		b.Run(l.Algorithm().String(), func(b *testing.B) {
			limiter, ctx := weir.New(nil, nil), context.Background()
			b.ReportAllocs()
			for b.Loop() {
				if _, err := limiter.Allow(ctx, l.Charge("customer-1", 1)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
