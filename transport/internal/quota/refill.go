package quota

// A refill is the evidence that a quota is a bucket whose reset is the time until it
// is full, as at OpenAI. Such a reset grows in step with what is used, where that of
// a window only shrinks. A spent bucket has room for a request long before it resets.
type refill struct {
	each  int64 // the reset for each request used, in the first of a run of readings that agree
	used  int64 // how many that reading had used
	shown int64 // 1 once a later one has used twice as many, and otherwise 0
}

// observe takes a reading's reset, and returns how long the reading holds.
func (f *refill) observe(reading *Reading, reset int64) int64 {
	used := reading.Limit - reading.Remaining
	if used <= 0 || reading.Weighted { // the next request's cost is only a guess
		return reset
	}
	if each := reset / used; max(each-f.each, f.each-each) > f.each/8 || f.used == 0 {
		*f = refill{each: each, used: used}
	} else if used >= 2*f.used && reset-each*f.used >= 2*second { // more than rounding explains
		f.shown = 1
	}
	if f.shown == 1 && reading.Remaining == 0 && used > 1 {
		return reset / (used - 1) // a part of one request may have come back already
	}
	return reset
}
