// Package replay runs past traffic through the engine on a virtual clock, and
// measures what a limit would have done to it.
package replay

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/traffic"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
)

// A Replayer replays one file's traffic, against any number of limits at once.
type Replayer struct {
	traffic *traffic.Traffic
	// counters stand in for the keys, which may look alike once decoded.
	counters []string
	// rowsOf lists the rows of each key, in order of time.
	rowsOf  [][]int32
	decided atomic.Int64
}

// New returns a replayer of t.
func New(t *traffic.Traffic) *Replayer {
	r := &Replayer{traffic: t, counters: make([]string, len(t.Keys)), rowsOf: make([][]int32, len(t.Keys))}
	counts := make([]int, len(t.Keys))
	for _, row := range t.Rows {
		counts[row.Key]++
	}
	all := make([]int32, len(t.Rows))
	for key, n := range counts {
		r.counters[key], r.rowsOf[key], all = strconv.Itoa(key), all[:0:n], all[n:]
	}
	for i, row := range t.Rows {
		r.rowsOf[row.Key] = append(r.rowsOf[row.Key], int32(i))
	}
	return r
}

// Decided returns about how many rows all runs together have decided so far.
func (r *Replayer) Decided() int64 { return r.decided.Load() }

// Run decides each row against one limit, at the row's time and the matching
// cost, starting with nothing used. Nothing waits, and a refused row is not
// retried. A shadow limit is judged by what it would refuse.
func (r *Replayer) Run(ctx context.Context, limit policy.Limit, costs []int64) (*Result, error) {
	if limit.Algorithm() == policy.AlgorithmConcurrency {
		return nil, fmt.Errorf("limit %q counts what runs at a time, and traffic has no durations", limit.Name())
	}
	const stride = 1 << 12
	var now int64
	rows := r.traffic.Rows
	limiter := weir.New(memstore.New(&memstore.Options{
		Now:     func() time.Time { return time.UnixMicro(now) },
		MaxKeys: len(r.counters) + 1,
	}), nil)
	result := &Result{Limit: limit, replayer: r, costs: costs, admitted: make([]bool, len(rows))}
	for i := range rows {
		if i%stride == stride-1 {
			r.decided.Add(stride)
		}
		now = rows[i].At
		d, err := limiter.Allow(ctx, limit.Charge(r.counters[rows[i].Key], costs[i]))
		if result.admitted[i] = d.Allowed; err == nil && limit.IsShadow() {
			usage := d.Usage(0)
			result.admitted[i], err = !usage.Refused, usage.Err
		}
		if errors.Is(err, weir.ErrTooLarge) {
			result.TooLarge++
		} else if err != nil {
			return nil, err
		}
	}
	result.measure()
	return result, nil
}

// Alternatives returns a limit's quota and period under each of the four
// algorithms that count over time. The limit itself, with its options, stands
// for its own. The others take a calendar period at its nominal length.
func Alternatives(l policy.Limit) []policy.Limit {
	name, quota, per := l.Name(), l.Quota(), l.Period().Duration()
	all := []policy.Limit{
		policy.TokenBucket(name, quota, per),
		policy.LeakyBucket(name, quota, per),
		policy.FixedWindow(name, quota, policy.Every(per)),
		policy.SlidingLog(name, quota, per),
	}
	var valid []policy.Limit
	for _, other := range all {
		if other.Algorithm() == l.Algorithm() {
			other = l
		}
		if other.Validate() == nil { // a bucket cannot have a quota of 0
			valid = append(valid, other)
		}
	}
	return valid
}
