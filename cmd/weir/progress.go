package main

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// progressDelay is how long a run may take before it shows progress, and the
// time between two lines of it where they cannot be overwritten.
const progressDelay = 2 * time.Second

// A progress tells standard error how far a long run has come.
type progress struct {
	status     atomic.Pointer[func() string]
	quit, done chan struct{}
}

func startProgress(w io.Writer) *progress {
	p := &progress{quit: make(chan struct{}), done: make(chan struct{})}
	p.show(func() string { return "starting" })
	every, format, erase := progressDelay, "weir: %s\n", ""
	if isTerminal(w) {
		every, format, erase = 200*time.Millisecond, "\rweir: %-32s", fmt.Sprintf("\r%38s\r", "")
	}
	go func() {
		defer close(p.done)
		for wait, shown := progressDelay, false; ; wait, shown = every, true {
			select {
			case <-time.After(wait):
				fmt.Fprintf(w, format, (*p.status.Load())())
			case <-p.quit:
				if shown {
					fmt.Fprint(w, erase)
				}
				return
			}
		}
	}()
	return p
}

// show sets the status, which is called from another goroutine.
func (p *progress) show(status func() string) { p.status.Store(&status) }

func (p *progress) stop() {
	close(p.quit)
	<-p.done
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
