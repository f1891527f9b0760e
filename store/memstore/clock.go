package memstore

import (
	"sync/atomic"
	"time"
)

// resync is how long an offset to the wall clock is trusted.
const resync = time.Millisecond

// A clock reads Unix microseconds. Reading only the monotonic clock takes half
// the time of time.Now, but that clock stops in a suspend and misses the steps
// of the wall clock, which windows must follow. So the offset between the two
// is measured anew each millisecond.
type clock struct {
	custom func() time.Time
	origin time.Time
	offset atomic.Int64 // wall clock less time since origin, in nanoseconds
	synced atomic.Int64 // time since origin when offset was measured
}

func (c *clock) start(custom func() time.Time) {
	c.custom = custom
	c.origin = time.Now()
	c.offset.Store(c.origin.UnixNano())
}

func (c *clock) now() int64 {
	if c.custom != nil {
		return c.custom().UnixMicro()
	}
	synced := c.synced.Load()
	since := int64(time.Since(c.origin))
	if uint64(since-synced) < uint64(resync) {
		return (since + c.offset.Load()) / 1e3
	}
	wall := time.Now()
	since = int64(wall.Sub(c.origin))
	// The two clocks are not read at one instant. Ignoring the jitter between
	// them keeps readings from stepping backward.
	offset := wall.UnixNano() - since
	if drift := time.Duration(offset - c.offset.Load()); drift.Abs() > resync {
		c.offset.Store(offset)
	}
	c.synced.Store(since)
	return (since + c.offset.Load()) / 1e3
}

func micros(n int64) time.Duration { return time.Duration(min(n, maxWait)) * time.Microsecond }
