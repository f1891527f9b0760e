// Package refund holds the one rule on which the engine and every store must
// agree: which limits take a charge back.
package refund

import "github.com/weirkit/weir/policy"

// Applies reports whether a charge on l can be refunded, settled, or shared by a
// retry. Leaky buckets and concurrency limits govern each attempt instead.
func Applies(l policy.Limit) bool {
	return l.Algorithm() != policy.AlgorithmLeakyBucket && l.Algorithm() != policy.AlgorithmConcurrency
}
