// Package exact does the integer arithmetic of rates, whose products overflow
// int64: 30,000,000 × a month in microseconds does.
package exact

import (
	"math"
	"math/bits"
)

// MulAddDiv returns the quotient and remainder of (a×b + c) / d, for a, b, c >= 0
// and d > 0. A quotient beyond int64 saturates, with a remainder of 0.
func MulAddDiv(a, b, c, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	if hi += carry; hi >= uint64(d) {
		return math.MaxInt64, 0
	} else if hi == 0 && lo < uint64(d) {
		return 0, int64(lo) // spares a busy counter the division
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	if q > math.MaxInt64 {
		return math.MaxInt64, 0
	}
	return int64(q), int64(r)
}

// FloorDiv returns a/b rounded toward minus infinity, for b > 0.
func FloorDiv(a, b int64) int64 {
	q := a / b
	if q*b > a {
		q--
	}
	return q
}

// CeilDiv returns a/b rounded toward plus infinity, for b > 0.
func CeilDiv(a, b int64) int64 { return -FloorDiv(-a, b) }
