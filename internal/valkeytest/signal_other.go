//go:build !unix

package valkeytest

import (
	"errors"
	"os"
)

func suspend(*os.Process, bool) error { return errors.ErrUnsupported }
