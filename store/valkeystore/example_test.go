package valkeystore_test

import (
	"context"
	"fmt"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/valkeystore"
)

func ExampleOpen() {
	server := exampleServer()
	defer server.Stop()
	url, ctx := server.URL(), context.Background()

	st, err := valkeystore.Open(url, nil)
	if err != nil {
		panic(err) // the URL is bad; a server that is down is no error here
	}
	defer st.Close()
	limiter := weir.New(st, nil)

	transfers := policy.SlidingLog("transfers", 2, 24*time.Hour)
	awaitAnswer(limiter) // only so that the output is the same on a slow machine
	for range 3 {
		d, err := limiter.Allow(ctx, transfers.Charge("customer-7", 1))
		fmt.Println(d.Allowed, err)
	}
	// Output:
	// true <nil>
	// true <nil>
	// false <nil>
}

// On limits for money, an admission waits until a replica has it too.
func ExampleOptions_replicas() {
	server := exampleServer() // it has no replica
	defer server.Stop()
	url := server.URL()

	st, err := valkeystore.Open(url, &valkeystore.Options{
		Prefix:   "bank:",
		Replicas: 1,
		Timeout:  2 * time.Second,
	})
	if err != nil {
		panic(err)
	}
	defer st.Close()

	amount := policy.SlidingLog("instant-amount", 100_00, 24*time.Hour)
	_, err = weir.New(st, nil).Allow(context.Background(), amount.Charge("customer-7", 25_00))
	fmt.Println(err)
	// Output: weir: store unavailable: valkey: too few replicas acknowledged the write in time; Options.Replicas is 1
}

func ExampleNew() {
	server := exampleServer()
	defer server.Stop()

	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{server.Addr}})
	if err != nil {
		panic(err)
	}
	defer client.Close()
	st := valkeystore.New(client, &valkeystore.Options{Timeout: 5 * time.Second})
	defer st.Close()

	d, err := weir.New(st, nil).Allow(context.Background(), policy.TokenBucket("api", 20, time.Minute).Charge("customer-7", 1))
	fmt.Println(d.Usage(0).Remaining, err)
	// Output: 19 <nil>
}
