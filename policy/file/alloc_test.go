//go:build !race

package file

import "testing"

func TestRefLimitAllocatesNothing(t *testing.T) {
	_, ref := open(t, one("algorithm: fixed_window, quota: 5, per: day, tiers: {gold: 20}"))
	var sum int64
	if n := testing.AllocsPerRun(99, func() { sum += ref.Limit("gold").Quota() + ref.Limit("").Quota() }); n != 0 || sum != 2500 {
		t.Errorf("%v allocations, and a sum of %d", n, sum)
	}
}
