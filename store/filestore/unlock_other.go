//go:build !(linux || darwin || freebsd || netbsd || openbsd || dragonfly)

package filestore

import "os"

// unlock has nothing to do where closing a file releases its lock.
func unlock(*os.File) {}
