package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/valkeystore"
	"github.com/weirkit/weir/transport"
)

// measure sends the whole load to a new provider.
func measure(ctx context.Context, s settings, k kind, headers bool, c contender) (*provider, time.Duration, error) {
	p := startProvider(k, s.latency, headers)
	failed, took := load(ctx, c, p.URL, clients, s.requests/clients)
	p.Close()
	if failed > 0 {
		return nil, 0, fmt.Errorf("%d requests failed", failed)
	}
	return p, took, ctx.Err()
}

func fromHeaders(ctx context.Context, s settings, w io.Writer) (bool, error) {
	fmt.Fprintln(w, "provider\tclient\trefused\ttime\tof the faster rival's")
	met := true
	for _, k := range kinds {
		best := weir.Forever
		for _, rival := range []struct {
			name string
			wrap contender
		}{{"go-retryablehttp", retryable}, {"failsafe-go", failsafe}} {
			p, took, err := measure(ctx, s, k, true, rival.wrap)
			if err != nil {
				return false, fmt.Errorf("%s: %w", rival.name, err)
			}
			best = min(best, took)
			fmt.Fprintf(w, "%s\t%s\t%d\t%.2f s\t\n", k.name, rival.name, p.refused, took.Seconds())
		}
		p, took, err := measure(ctx, s, k, true, sharing(transport.Options{}, weir.New(nil, nil)))
		if err != nil {
			return false, err
		}
		ratio := took.Seconds() / best.Seconds()
		fmt.Fprintf(w, "%s\tweir\t%d\t%.2f s\t%.2f\n", k.name, p.refused, took.Seconds(), ratio)
		met = met && p.refused == 0 && ratio <= 1.1
	}
	return met, nil
}

func declared(ctx context.Context, s settings, w io.Writer) (bool, error) {
	fmt.Fprintln(w, "provider\trefused\ttime\tof the limit")
	met := true
	for i, l := range []policy.Limit{
		policy.FixedWindow("api", limit, policy.Every(period)), policy.TokenBucket("api", limit, period), policy.SlidingLog("api", limit, period),
	} {
		opts := transport.Options{Rules: []transport.Rule{{Limit: l}}}
		p, took, err := measure(ctx, s, kinds[i], false, sharing(opts, weir.New(nil, nil)))
		if err != nil {
			return false, err
		}
		fmt.Fprintf(w, "%s\t%d\t%.2f s\t%.1f%%\n", kinds[i].name, p.refused, took.Seconds(), 100*p.share())
		met = met && p.refused == 0 && p.share() >= 0.95
	}
	return met, nil
}

func onValkey(ctx context.Context, s settings, w io.Writer) (bool, error) {
	self, err := os.Executable()
	if err != nil {
		return false, err
	}
	server, err := valkeytest.Launch(nil)
	if err != nil {
		return false, err
	}
	defer server.Stop()
	fmt.Fprintln(w, "provider\trefused\tof the requests\ttime")
	met := true
	for _, k := range kinds {
		p, start, ended := startProvider(k, s.latency, true), time.Now(), make(chan error)
		for range clients {
			cmd := exec.CommandContext(ctx, self, "-child", server.URL(), "-requests", strconv.Itoa(s.requests/clients), p.URL)
			cmd.Stderr = os.Stderr
			go func() { ended <- cmd.Run() }()
		}
		for range clients {
			err = errors.Join(err, <-ended)
		}
		if p.Close(); err != nil {
			return false, err
		}
		part := float64(p.refused) / float64(s.requests)
		fmt.Fprintf(w, "%s\t%d\t%.1f%%\t%.2f s\n", k.name, p.refused, 100*part, time.Since(start).Seconds())
		met = met && part < 0.01
	}
	return met, nil
}

func runChild(ctx context.Context, valkeyURL, url string, requests int) error {
	st, err := valkeystore.Open(valkeyURL, nil)
	if err != nil {
		return err
	}
	defer st.Close()
	if failed, _ := load(ctx, sharing(transport.Options{}, weir.New(st, nil)), url, 1, requests); failed > 0 {
		return fmt.Errorf("%d requests failed", failed)
	}
	return ctx.Err()
}
