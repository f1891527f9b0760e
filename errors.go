package weir

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

var (
	// ErrTooLarge matches the error for a cost above its limit's capacity, which
	// no wait can help. The error is a [*TooLargeError].
	ErrTooLarge = errors.New("weir: cost can never fit")

	// ErrUnavailable matches the error for a store that could not answer.
	ErrUnavailable = store.ErrUnavailable

	// ErrConflict matches the error for an idempotency key that came back with
	// another request.
	ErrConflict = store.ErrConflict

	// ErrFull matches the error for a [Buffer], or a queue of waiters, that has no
	// room.
	ErrFull = errors.New("weir: queue is full")
)

// A TooLargeError names the limit that a cost can never fit. It matches
// [ErrTooLarge].
type TooLargeError struct {
	// Limit is the limit whose capacity is too small.
	Limit policy.Limit
	// Cost is the sum of the request's charges on that counter.
	Cost int64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%v: it is %d, and limit %q admits at most %d", ErrTooLarge, e.Cost, e.Limit.Name(), e.Limit.Capacity())
}

// Unwrap returns [ErrTooLarge].
func (e *TooLargeError) Unwrap() error { return ErrTooLarge }

// A LimitedError says "come back at": the work was not done because of a limit,
// ours or a provider's, and can be tried again later. A job that returns one is
// rescheduled without using an attempt.
type LimitedError struct {
	// Limit names the limit, or the provider's host.
	Limit string
	// RetryAt is the earliest time at which another try can succeed.
	RetryAt time.Time
	// Err is why the caller did not wait, or nil.
	Err error
}

func (e *LimitedError) Error() string {
	text := fmt.Sprintf("weir: limited by %q; come back at %s", e.Limit, e.RetryAt.UTC().Format("2006-01-02T15:04:05.000Z"))
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Unwrap returns e.Err.
func (e *LimitedError) Unwrap() error { return e.Err }
