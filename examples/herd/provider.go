package main

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	allowance = 18 // calls in any minute
	callTime  = 12 * time.Second
)

// A provider stands in for the API. Its refusals give no hint of the limit.
type provider struct {
	clock *clock

	mu              sync.Mutex
	recent          []time.Time
	served, refused int
}

func (p *provider) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !p.admit() {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	time.Sleep(p.clock.real(callTime))
}

func (p *provider) admit() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.now()
	p.recent = slices.DeleteFunc(p.recent, func(t time.Time) bool { return now.Sub(t) >= time.Minute })
	if len(p.recent) >= allowance {
		p.refused++
		return false
	}
	p.recent = append(p.recent, now)
	p.served++
	return true
}

// tally returns the counts since it was last called.
func (p *provider) tally() (served, refused int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	served, refused, p.served, p.refused = p.served, p.refused, 0, 0
	return served, refused
}
