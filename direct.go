package weir

import (
	"context"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// allowDirect answers the commonest request, one plain charge in memory, without
// the store's interface and the pool that it needs. For anything else, errors
// included, it reports false and has done nothing.
func (l *Limiter) allowDirect(ctx context.Context, charges []policy.Charge, d *Decision) bool {
	if l.direct == nil || len(charges) != 1 {
		return false
	}
	c := &charges[0]
	if c.Validate() != nil || c.Cost > c.Limit.Capacity() || c.Limit.IsShadow() ||
		c.Limit.Algorithm() == policy.AlgorithmConcurrency || ctx.Err() != nil {
		return false
	}
	var results [1]store.Result
	t := store.Take{Charges: charges, Results: results[:], ID: newID()}
	if l.direct.Take(ctx, &t) != nil {
		return false
	}
	e := &d.receipt.one[0]
	d.receipt.single, e.charge, e.result = true, *c, results[0]
	if d.RetryAfter = e.result.Wait; d.RetryAfter > 0 {
		e.verdict = refused
	} else {
		d.Allowed, d.receipt.id, e.verdict = true, t.ID, taken
	}
	return true
}
