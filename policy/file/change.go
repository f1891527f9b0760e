package file

import (
	"fmt"
	"slices"

	"github.com/weirkit/weir/policy"
)

// A Change is a limit, or one tier of it, that a reload added, removed or
// altered.
type Change struct {
	// Name names the limit.
	Name string
	// Tier names the tier, or is "" for the limit's own allowance.
	Tier string
	// Old is what applied before: the zero Limit if the limit is new.
	Old policy.Limit
	// New is what applies now: the zero Limit if the limit was removed.
	New policy.Limit
	// Fresh reports that the limit now has other counters, so that every key
	// starts with nothing used: its algorithm, period, zone, resolution or shadow
	// changed. It is set on the change whose Tier is "".
	Fresh bool
}

// String describes the change for a log. Its figures are in minor units.
func (c Change) String() string {
	switch {
	case c.Old.Algorithm() == 0:
		return "added " + describe(c.New)
	case c.New.Algorithm() == 0:
		return "removed " + describe(c.Old)
	}
	text := describe(c.Old) + " is now " + describe(c.New)
	if c.Tier != "" {
		text = fmt.Sprintf("for tier %q, %s", c.Tier, text)
	}
	if c.Fresh {
		text += "; its counters start afresh"
	}
	return text
}

// describe says all that there is to a limit.
func describe(l policy.Limit) string {
	if l.Algorithm() == policy.AlgorithmConcurrency {
		return l.String() + ", lease " + l.Period().String()
	}
	return l.String()
}

func same(a, b policy.Limit) bool {
	return a.ID() == b.ID() && a.Quota() == b.Quota() && a.Capacity() == b.Capacity() &&
		a.IsStepped() == b.IsStepped() && a.Period().Duration() == b.Period().Duration()
}

func compare(old, next *Set) []Change {
	var changes []Change
	for _, name := range next.names {
		was, is := old.entries[name], next.entries[name]
		if was == nil {
			changes = append(changes, Change{Name: name, New: is.base})
			continue
		}
		if !same(was.base, is.base) {
			changes = append(changes, Change{Name: name, Old: was.base, New: is.base, Fresh: was.base.ID() != is.base.ID()})
		}
		tiers := slices.Concat(was.tierNames, is.tierNames)
		slices.Sort(tiers)
		for _, tier := range slices.Compact(tiers) {
			if !same(was.limit(tier), is.limit(tier)) {
				changes = append(changes, Change{Name: name, Tier: tier, Old: was.limit(tier), New: is.limit(tier)})
			}
		}
	}
	for _, name := range old.names {
		if next.entries[name] == nil {
			changes = append(changes, Change{Name: name, Old: old.entries[name].base})
		}
	}
	return changes
}
