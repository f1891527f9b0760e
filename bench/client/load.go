package main

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/transport"
)

// A contender wraps the connections of one client.
type contender func(base http.RoundTripper) http.RoundTripper

// The rivals follow Retry-After, and get enough retries to finish.
const rivalRetries = 20

func retryable(base http.RoundTripper) http.RoundTripper {
	c := retryablehttp.NewClient()
	c.HTTPClient, c.Logger, c.RetryMax = &http.Client{Transport: base}, nil, rivalRetries
	return &retryablehttp.RoundTripper{Client: c}
}

func failsafe(base http.RoundTripper) http.RoundTripper {
	return failsafehttp.NewRoundTripper(base, failsafehttp.NewRetryPolicyBuilder().WithMaxRetries(rivalRetries).Build()) //nolint:bodyclose // it is a policy, not a response
}

// sharing gives each client a limiter of its own on one store, as processes have.
func sharing(opts transport.Options, first *weir.Limiter) contender {
	return func(base http.RoundTripper) http.RoundTripper {
		opts.Limiter = weir.New(first.Store(), nil)
		return transport.New(base, &opts)
	}
}

// load has n clients send each requests apiece, and returns how many did not end in a 200.
func load(ctx context.Context, c contender, url string, n, each int) (failed int64, took time.Duration) {
	var all sync.WaitGroup
	var failures atomic.Int64
	start := time.Now()
	for range n {
		base := &http.Transport{MaxIdleConnsPerHost: workers}
		defer base.CloseIdleConnections()
		client := &http.Client{Transport: c(base)}
		var begun atomic.Int64
		for range workers {
			all.Go(func() {
				for begun.Add(1) <= int64(each) && ctx.Err() == nil {
					if !get(ctx, client, url) {
						failures.Add(1)
					}
				}
			})
		}
	}
	all.Wait()
	return failures.Load(), time.Since(start)
}

func get(ctx context.Context, client *http.Client, url string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}
