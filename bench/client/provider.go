package main

import (
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"
)

// A meter is a provider's way of counting. These share no code with weir.
type meter func(now time.Time) (admitted bool, remaining int, reset time.Duration)

type kind struct {
	name  string
	meter func() meter
}

var kinds = []kind{{"fixed window", fixedWindow}, {"token bucket", tokenBucket}, {"sliding log", slidingLog}}

// fixedWindow's windows start with the first request, so that each contender
// meets the same boundaries and none is aligned with weir's.
func fixedWindow() meter {
	var end time.Time
	var used int
	return func(now time.Time) (bool, int, time.Duration) {
		if end.IsZero() {
			end = now
		}
		for !now.Before(end) {
			end, used = end.Add(period), 0
		}
		used++
		return used <= limit, max(limit-used, 0), end.Sub(now)
	}
}

// tokenBucket's reset is the time until it is full.
func tokenBucket() meter {
	const each = period / limit
	var full time.Time
	return func(now time.Time) (bool, int, time.Duration) {
		debt := max(full.Sub(now), 0)
		if debt+each > period {
			return false, 0, debt
		}
		debt += each
		full = now.Add(debt)
		return true, int((period - debt) / each), debt
	}
}

// slidingLog's reset is the time until its oldest entry ends.
func slidingLog() meter {
	var log []time.Time
	return func(now time.Time) (bool, int, time.Duration) {
		for len(log) > 0 && now.Sub(log[0]) >= period {
			log = log[1:]
		}
		admitted := len(log) < limit
		if admitted {
			log = append(log, now)
		}
		return admitted, limit - len(log), log[0].Add(period).Sub(now)
	}
}

type provider struct {
	*httptest.Server

	mu       sync.Mutex
	admitted []time.Time
	refused  int
}

func startProvider(k kind, latency time.Duration, headers bool) *provider {
	p, take := &provider{}, k.meter()
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(rand.N(latency/2 + 1))
		p.mu.Lock()
		now := time.Now()
		admitted, remaining, reset := take(now)
		if admitted {
			p.admitted = append(p.admitted, now)
		} else {
			p.refused++
		}
		p.mu.Unlock()
		time.Sleep(latency/2 + rand.N(latency/2+1))

		seconds := strconv.Itoa(int(math.Ceil(reset.Seconds())))
		if headers {
			w.Header().Set("X-RateLimit-Limit", strconv.Itoa(limit))
			w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(remaining))
			w.Header().Set("X-RateLimit-Reset", seconds)
		}
		if !admitted {
			w.Header().Set("Retry-After", seconds)
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	return p
}

// share returns the part of the limit that was used: the least time in which it
// allows what was admitted, over the time from the first admission to the last. The
// first period's worth can go at once, and takes none.
func (p *provider) share() float64 {
	n := len(p.admitted)
	return float64(time.Duration(n-limit)*period/limit) / float64(p.admitted[n-1].Sub(p.admitted[0]))
}
