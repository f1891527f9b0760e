package main

import (
	"sync"
	"time"
)

// A clock runs faster than real time, and can skip ahead.
type clock struct {
	speed time.Duration

	mu    sync.Mutex
	set   time.Time // in real time
	setTo time.Time
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setTo.Add(time.Since(c.set) * c.speed)
}

func (c *clock) skipTo(t time.Time) {
	ahead := max(t.Sub(c.now()), 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setTo = c.setTo.Add(ahead)
}

// real returns how long d on this clock really takes.
func (c *clock) real(d time.Duration) time.Duration { return d / c.speed }
