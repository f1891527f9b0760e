package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirkit/weir/policy"
)

// A Result is what one limit did to the traffic.
type Result struct {
	Limit policy.Limit
	Tally
	// TooLarge counts the refused rows whose cost could never fit.
	TooLarge int
	// Hit lists the keys that met a refusal, the most refused first.
	Hit []KeyTally
	// Peak is the most that one key was admitted in any one period.
	Peak Peak

	replayer *Replayer
	costs    []int64
	admitted []bool
}

// A Tally counts rows and their costs.
type Tally struct {
	Admitted, Refused         int
	AdmittedCost, RefusedCost int64
}

func (t *Tally) add(admitted bool, cost int64) {
	if admitted {
		t.Admitted, t.AdmittedCost = t.Admitted+1, t.AdmittedCost+cost
	} else {
		t.Refused, t.RefusedCost = t.Refused+1, t.RefusedCost+cost
	}
}

// A KeyTally is the tally of one key.
type KeyTally struct {
	Key string
	Tally
}

// A Peak is the span, shorter than the limit's period and starting anywhere, in
// which one key was admitted the most. Of equal ones it is the first.
type Peak struct {
	// Cost is 0 if nothing was admitted.
	Cost int64
	// Key indexes the traffic's keys.
	Key int32
	// From and To are the times of its first and last admission, in Unix
	// microseconds.
	From, To int64
}

func (r *Result) measure() {
	t := r.replayer.traffic
	r.Peak = Peak{Key: t.Rows[0].Key, From: t.Rows[0].At, To: t.Rows[0].At}
	for key, rows := range r.replayer.rowsOf {
		var tally Tally
		for _, i := range rows {
			tally.add(r.admitted[i], r.costs[i])
			r.add(r.admitted[i], r.costs[i])
		}
		if tally.Refused > 0 {
			r.Hit = append(r.Hit, KeyTally{t.Keys[key], tally})
		}
		r.slide(int32(key), func(first, last, sum int64) {
			if sum > r.Peak.Cost || sum == r.Peak.Cost && sum > 0 &&
				cmp.Or(cmp.Compare(last, r.Peak.To), cmp.Compare(t.Keys[key], t.Keys[r.Peak.Key])) < 0 {
				r.Peak = Peak{sum, int32(key), first, last}
			}
		})
	}
	slices.SortFunc(r.Hit, func(a, b KeyTally) int {
		if a.Refused != b.Refused {
			return b.Refused - a.Refused
		}
		return cmp.Compare(a.Key, b.Key)
	})
}

// slide visits each admission of a key, with the sum of those in the period up
// to it and the time of the first of them.
func (r *Result) slide(key int32, visit func(first, last, sum int64)) {
	all, rows := r.replayer.traffic.Rows, r.replayer.rowsOf[key]
	period := r.Limit.Period().Duration().Microseconds()
	var sum int64
	oldest := 0
	for _, i := range rows {
		if !r.admitted[i] {
			continue
		}
		for ; !r.admitted[rows[oldest]] || all[rows[oldest]].At <= all[i].At-period; oldest++ {
			if r.admitted[rows[oldest]] {
				sum -= r.costs[rows[oldest]]
			}
		}
		sum += r.costs[i]
		visit(all[rows[oldest]].At, all[i].At, sum)
	}
}

// Bins divide time into N equal steps.
type Bins struct {
	From time.Time
	Step time.Duration
	N    int
}

// index returns the bin of a time, which may be below 0 or N and above.
func (b Bins) index(at int64) int {
	if since := at - b.From.UnixMicro(); since >= 0 {
		return int(min(since/b.Step.Microseconds(), int64(b.N)))
	}
	return -1
}

// Timeline returns the tally of each bin, over all keys.
func (r *Result) Timeline(bins Bins) []Tally {
	tallies := make([]Tally, bins.N)
	for i, row := range r.replayer.traffic.Rows {
		if bin := bins.index(row.At); bin >= 0 && bin < bins.N {
			tallies[bin].add(r.admitted[i], r.costs[i])
		}
	}
	return tallies
}

// Rolling returns, for each bin, the most that a key had been admitted in the
// period up to any instant of that bin.
func (r *Result) Rolling(key int32, bins Bins) []int64 {
	all, period := r.replayer.traffic.Rows, r.Limit.Period().Duration().Microseconds()
	// First the sum at the start of each bin, from the changes between starts.
	most := make([]int64, bins.N+2)
	for _, i := range r.replayer.rowsOf[key] {
		if r.admitted[i] {
			most[bins.index(all[i].At-1)+1] += r.costs[i]
			most[bins.index(all[i].At+period-1)+1] -= r.costs[i]
		}
	}
	for bin := 1; bin < bins.N; bin++ {
		most[bin] += most[bin-1]
	}
	// Within a bin, the sum rises only at an admission.
	r.slide(key, func(_, at, sum int64) {
		if bin := bins.index(at); bin >= 0 {
			most[bin] = max(most[bin], sum)
		}
	})
	return most[:bins.N]
}
