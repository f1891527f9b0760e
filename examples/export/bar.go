package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// A bar shows progress: redrawn in place on a terminal, and a line now and then in
// a log.
type bar struct {
	to          *os.File
	terminal    bool
	done, total int64 // total is 0 if the API does not say
	drawn       time.Time
}

func newBar(to *os.File) *bar {
	info, err := to.Stat()
	return &bar{to: to, terminal: err == nil && info.Mode()&os.ModeCharDevice != 0}
}

func (b *bar) show(done int64) {
	b.done = done
	switch since := time.Since(b.drawn); {
	case b.terminal && since >= 100*time.Millisecond:
		b.draw("\r")
	case since >= 2*time.Second:
		b.draw("\n")
	}
}

func (b *bar) finish() {
	if !b.drawn.IsZero() {
		b.draw("\n")
	}
}

func (b *bar) draw(end string) {
	const width = 30
	if b.drawn = time.Now(); b.total <= 0 {
		fmt.Fprintf(b.to, "%d contacts%s", b.done, end)
		return
	}
	percent := int(min(100*b.done/b.total, 100))
	fmt.Fprintf(b.to, "[%-*s] %3d%%  %d of %d contacts%s", width, strings.Repeat("#", width*percent/100), percent, b.done, b.total, end)
}
