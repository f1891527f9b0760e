package weirslog

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
)

// sinkCalls recognises logging that the drain itself caused. Buffered, each such
// record would cause another, and one at a kept level would wait for room that
// only its own caller can make.
//
// The drain's context is marked, which covers the observer and the goroutines
// that a sink starts. But slog.Error and log.Printf pass no context, so while the
// sink is running the stack is searched too.
type sinkCalls struct {
	active atomic.Int32
	frame  uintptr // the return address in do
}

// start returns the context for the drain.
func (c *sinkCalls) start() context.Context {
	c.do(func() {
		var frame [1]uintptr
		runtime.Callers(2, frame[:])
		c.frame = frame[0]
	})
	return context.WithValue(context.Background(), c, true)
}

//go:noinline
func (c *sinkCalls) do(call func()) {
	c.active.Add(1)
	defer c.active.Add(-1)
	call()
}

func (c *sinkCalls) inside(ctx context.Context) bool {
	if ctx != nil && ctx.Value(c) != nil {
		return true
	}
	if c.active.Load() == 0 {
		return false
	}
	var frames [64]uintptr
	for skip := 0; ; skip += len(frames) {
		n := runtime.Callers(skip, frames[:])
		if found := slices.Contains(frames[:n], c.frame); found || n < len(frames) {
			return found
		}
	}
}
