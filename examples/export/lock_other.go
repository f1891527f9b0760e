//go:build !unix || aix || solaris

package main

import "os"

// lock does nothing on this system, so run one export at a time on a file.
func lock(*os.File) error { return nil }
