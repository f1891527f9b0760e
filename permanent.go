package weir

import "errors"

// Permanent marks err as a failure that no retry can mend, such as a malformed
// item. A [Buffer] drops the items that its sink fails with such an error, and a
// job that returns one is not run again. Every other error is retried.
//
// The result has the text of err, and unwraps to it. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

// IsPermanent reports whether err, or an error that it wraps, was marked by
// [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[*permanentError](err)
	return ok
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }
