package transport_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/transport"
)

// A metered provider enforces a limit, and each request reaches it and returns
// after a random delay.
type metered struct {
	limit   atomic.Pointer[policy.Limit]
	headers bool
	refusal int
	hint    func(time.Duration) string // gives a refusal its Retry-After, if set
	delay   time.Duration

	limiter           *weir.Limiter
	mu                sync.Mutex
	random            *rand.Rand
	admitted, refused atomic.Int64
}

// newMetered's clock is ahead of the client's, so their windows are not aligned.
func newMetered(limit policy.Limit, headers bool, delay time.Duration, seed uint64) *metered {
	p := &metered{headers: headers, refusal: 429, delay: delay, random: rand.New(rand.NewPCG(seed, 1))}
	skew := time.Duration(p.random.Int64N(int64(sec)))
	p.limiter = weir.New(memstore.New(&memstore.Options{Now: func() time.Time { return time.Now().Add(skew) }}), nil)
	p.limit.Store(&limit)
	return p
}

func (p *metered) travel() {
	p.mu.Lock()
	d := time.Duration(p.random.Int64N(int64(p.delay)))
	p.mu.Unlock()
	time.Sleep(d)
}

func (p *metered) RoundTrip(*http.Request) (*http.Response, error) {
	p.travel()
	limit := *p.limit.Load()
	d, err := p.limiter.Allow(context.Background(), limit.Charge("key", 1))
	resp := reply(200, "")
	if p.headers {
		resp = left(int(limit.Quota()), int(d.Usage(0).Remaining), d.Usage(0).ResetAfter)
	}
	if d.Allowed {
		p.admitted.Add(1)
	} else {
		p.refused.Add(1)
		if resp.StatusCode = p.refusal; p.hint != nil {
			resp.Header.Set("Retry-After", p.hint(d.RetryAfter))
		}
	}
	p.travel()
	return resp, err
}

var fortyASecond = []policy.Limit{
	policy.FixedWindow("api", 40, policy.Every(sec)), policy.TokenBucket("api", 40, sec), policy.SlidingLog("api", 40, sec),
}

// team has three clients of 8 workers, on one store, send requests for as long as more says.
func team(t *testing.T, p http.RoundTripper, opts transport.Options, more func() bool) {
	var all sync.WaitGroup
	st := memstore.New(nil)
	for range 3 {
		opts.Limiter = weir.New(st, nil)
		rt := transport.New(p, &opts)
		for range 8 {
			all.Go(func() {
				for more() {
					if err := fetch(t, rt, "/contacts").err; err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	all.Wait()
}

func upTo(n int64) func() bool {
	var begun atomic.Int64
	return func() bool { return begun.Add(1) <= n }
}

func TestHeadersAloneDrawNoRefusal(t *testing.T) {
	for _, limit := range fortyASecond {
		for seed := range uint64(4) {
			bubble(t, fmt.Sprint(limit.Algorithm(), seed), func(t *testing.T) {
				p, start := newMetered(limit, true, 20*ms, seed), time.Now()
				team(t, p, transport.Options{}, upTo(360))
				if took := time.Since(start); p.refused.Load() > 0 || p.admitted.Load() != 360 || took > 9500*ms {
					t.Errorf("%d admitted and %d refused in %v", p.admitted.Load(), p.refused.Load(), took)
				}
			})
		}
	}
}

func TestDeclaredLimitDrawsNoRefusalAndIsUsed(t *testing.T) {
	type pair struct{ declared, enforced policy.Limit }
	var pairs []pair
	for _, limit := range fortyASecond {
		pairs = append(pairs, pair{limit, limit}, pair{policy.LeakyBucket("api", 40, sec), limit})
	}
	for _, c := range pairs {
		bubble(t, fmt.Sprint(c.declared.Algorithm(), " against ", c.enforced.Algorithm()), func(t *testing.T) {
			p, start := newMetered(c.enforced, false, 30*ms, 1), time.Now()
			team(t, p, transport.Options{Rules: []transport.Rule{{Limit: c.declared}}}, upTo(1200))
			if used := 30 / time.Since(start).Seconds(); p.refused.Load() > 0 || used < 0.95 {
				t.Errorf("%d refused, and %.3f of the limit used", p.refused.Load(), used)
			}
		})
	}
}

func TestWithoutAMarginVaryingDelaysDrawRefusals(t *testing.T) {
	for _, limit := range fortyASecond[1:] {
		bubble(t, limit.Algorithm().String(), func(t *testing.T) {
			p := newMetered(limit, false, 30*ms, 1)
			team(t, p, transport.Options{Rules: []transport.Rule{{Limit: limit, Margin: -1}}}, upTo(1200))
			if p.refused.Load() == 0 {
				t.Error("none was refused, so this provider does not test the margin")
			}
		})
	}
}

func TestAdaptivePaceStartsASecondApart(t *testing.T) {
	bubble(t, "until it has an answer", func(t *testing.T) {
		up := slowly(time.Minute)
		crowd(t, 3, "/", transport.New(up, &transport.Options{Adaptive: true}))
		up.wantTimes(t, 0, sec, 2*sec)
	})
	bubble(t, "and learns nothing from idle callers", func(t *testing.T) {
		up := always(200)
		rt := transport.New(up, &transport.Options{Adaptive: true})
		for range 20 {
			fetch(t, rt, "/")
			time.Sleep(10 * sec)
		}
		crowd(t, 2, "/", rt)
		if times := up.times(); times[21]-times[20] != sec {
			t.Errorf("requests were %v apart", times[21]-times[20])
		}
	})
}

func TestAdaptivePaceFindsAndFollowsTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		limit   policy.Limit
		refusal int
	}{
		"no burst, by 503": {policy.LeakyBucket("api", 40, sec), 503},
		"fixed window":     {fortyASecond[0], 429},
		"token bucket":     {fortyASecond[1], 429},
		"sliding log":      {fortyASecond[2], 429},
		"by the minute":    {policy.FixedWindow("api", 40, policy.Every(time.Minute)), 429},
	} {
		bubble(t, name, func(t *testing.T) {
			p := newMetered(c.limit, false, 2*ms, 1)
			p.refusal = c.refusal
			var done atomic.Bool
			go func() {
				defer done.Store(true)
				const periods = 30
				for _, quota := range []int64{40, 10, 30} {
					limit := c.limit.WithQuota(quota)
					p.limit.Store(&limit)
					time.Sleep(periods * limit.Period().Duration())
					p.admitted.Store(0)
					p.refused.Store(0)
					time.Sleep(periods * limit.Period().Duration())
					admitted, refused := float64(p.admitted.Load()), float64(p.refused.Load())
					used, part := admitted/float64(periods*quota), refused/(admitted+refused)
					if t.Logf("at a quota of %d: %.3f of it used, and %.3f refused", quota, used, part); used < 0.75 || part >= 0.03 {
						t.Fail()
					}
				}
			}()
			team(t, p, transport.Options{Adaptive: true}, func() bool { return !done.Load() })
		})
	}
}
