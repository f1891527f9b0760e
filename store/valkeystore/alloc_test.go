//go:build !race

package valkeystore_test

import (
	"context"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/valkeystore"
)

func TestAllocsOfALoneDecision(t *testing.T) {
	server := valkeytest.Start(t, nil)
	limiter := weir.New(open(t, server.URL(), valkeystore.Options{}), nil)
	charge := policy.TokenBucket("api", plenty, time.Hour).Charge("k", 1)
	admit(t, limiter, charge)
	eventually(t, "the lone caller's connection is up", func() bool {
		info, _ := server.Do("INFO", "clients").ToString()
		return valkeytest.Field(info, "connected_clients") == "3" // with the one that asks
	})
	allocs := testing.AllocsPerRun(200, func() {
		if d, err := limiter.Allow(context.Background(), charge); !d.Allowed {
			t.Fatal("refused:", err)
		}
	})
	if allocs > 12 {
		t.Errorf("a decision allocates %v times, with the client's share; want at most 12", allocs)
	}
}
