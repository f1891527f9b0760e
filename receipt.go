package weir

import "github.com/weirkit/weir/policy"

// A Receipt names the charges of one admission, so that they can be refunded,
// settled or released. The zero Receipt names none.
//
// It marshals, as binary or as text and so in JSON, so that another process on
// the same store can act on it. It holds the charges' keys and is trusted as it
// stands: keep it with your own records, and never give it to a caller, who
// could forge refunds from it.
type Receipt struct {
	id             uint64 // 0 if nothing was taken
	idempotencyKey *[32]byte
	local          bool // counted in the limiter's fallback store
	shadowed       bool // some charge is on a shadow limit
	leased         bool // some charge is on a concurrency limit

	// One charge is kept inline, so that deciding it allocates nothing.
	single bool
	one    [1]entry
	many   []entry
}

func (r *Receipt) entries() []entry {
	if r.single {
		return r.one[:]
	}
	return r.many
}

// grow makes room for n entries, and returns them.
func (r *Receipt) grow(n int) []entry {
	if r.single = n == 1; !r.single {
		r.many = make([]entry, n)
	}
	return r.entries()
}

func (r *Receipt) charges() []policy.Charge {
	charges := make([]policy.Charge, 0, len(r.entries()))
	for _, e := range r.entries() {
		charges = append(charges, e.charge)
	}
	return charges
}
