//go:build unix

package valkeytest

import (
	"os"
	"syscall"
)

func suspend(p *os.Process, stop bool) error {
	switch {
	case p == nil:
		return os.ErrProcessDone
	case stop:
		return p.Signal(syscall.SIGSTOP)
	}
	return p.Signal(syscall.SIGCONT)
}
