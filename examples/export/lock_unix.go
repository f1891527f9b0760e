//go:build unix && !aix && !solaris

package main

import (
	"os"
	"syscall"
)

// lock keeps a second export away from the file until this process ends.
func lock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }
