package policy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// A Backoff says how often to retry, and how long to wait before each retry.
//
// The zero Backoff is the default: three retries, after 2, 8 and 32 seconds.
// Every delay gets up to a tenth added at random, unless [Backoff.WithJitter]
// says otherwise, so that callers who failed together do not return together.
type Backoff struct {
	first   time.Duration
	longest time.Duration
	factor  float64
	jitter  float64
	retries int
	set     bool
}

// Constant returns a backoff that waits delay before each of its retries.
func Constant(delay time.Duration, retries int) Backoff { return Exponential(delay, 1, retries) }

// Exponential returns a backoff that waits first before its first retry, and
// factor times longer before each further one. It is invalid if factor is below
// 1, or first or retries is negative.
func Exponential(first time.Duration, factor float64, retries int) Backoff {
	return Backoff{first: first, factor: factor, retries: retries, jitter: 0.1, longest: maxPeriod, set: true}
}

// NoRetry returns a backoff that allows no retry.
func NoRetry() Backoff { return Constant(0, 0) }

func (b Backoff) orDefault() Backoff {
	if b.set {
		return b
	}
	return Exponential(2*time.Second, 4, 3)
}

// WithJitter returns a backoff that adds up to fraction of each delay, from 0
// to 1. Jitter only adds: no retry comes earlier than its step.
func (b Backoff) WithJitter(fraction float64) Backoff {
	b = b.orDefault()
	b.jitter = fraction
	return b
}

// WithMaxDelay returns a backoff whose steps, before jitter, stop growing at d.
func (b Backoff) WithMaxDelay(d time.Duration) Backoff {
	b = b.orDefault()
	b.longest = d
	return b
}

// Retries returns how many attempts may follow the first.
func (b Backoff) Retries() int { return b.orDefault().retries }

// Delay returns the wait before the nth retry, counted from 1, with jitter. It
// answers for any n, whatever [Backoff.Retries] is.
func (b Backoff) Delay(n int) time.Duration {
	b = b.orDefault()
	if b.first <= 0 || b.Validate() != nil {
		return 0
	}
	step := min(float64(b.first)*math.Pow(b.factor, float64(max(n, 1)-1)), float64(min(b.longest, maxPeriod)))
	return time.Duration(step * (1 + b.jitter*rand.Float64()))
}

// Validate returns nil, or an error that matches [ErrInvalid] and says what is
// wrong with the backoff.
func (b Backoff) Validate() error {
	switch b = b.orDefault(); {
	case b.first < 0:
		return fmt.Errorf("%w backoff: the delay is %v; it must not be negative", ErrInvalid, b.first)
	case b.longest <= 0:
		return fmt.Errorf("%w backoff: the longest delay is %v; it must be above 0", ErrInvalid, b.longest)
	case b.retries < 0:
		return fmt.Errorf("%w backoff: it has %d retries; it must have 0 or more", ErrInvalid, b.retries)
	case math.IsNaN(b.factor) || b.factor < 1:
		return fmt.Errorf("%w backoff: the factor is %v; it must be 1 or more", ErrInvalid, b.factor)
	case math.IsNaN(b.jitter) || b.jitter < 0 || b.jitter > 1:
		return fmt.Errorf("%w backoff: the jitter is %v; it must be from 0 to 1", ErrInvalid, b.jitter)
	}
	return nil
}
