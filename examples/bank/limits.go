package main

import (
	_ "embed"
	"fmt"
	"strings"
	_ "time/tzdata" // for Europe/Istanbul on a machine with no zone database

	"github.com/weirkit/weir/middleware"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/policy/file"
)

//go:embed limits.yaml
var builtInLimits []byte

// The limits that the bank needs.
const (
	eftCount      = "eft-count"
	monthlyAmount = "monthly-amount"
	instantAmount = "instant-amount"
	dashboard     = "dashboard"
)

func limitNames() []string { return []string{eftCount, monthlyAmount, instantAmount, dashboard} }

// decimalsOf is 2 for money, which is counted in kuruş.
func decimalsOf(name string) int {
	if name == monthlyAmount || name == instantAmount {
		return 2
	}
	return 0
}

// limits gives a limit as it stands now, with the allowance of a tier.
type limits func(name, tier string) policy.Limit

// rule charges the named limit, at the customer's tier.
func (l limits) rule(name string, cost middleware.Cost) middleware.Rule {
	return middleware.Rule{Cost: cost, LimitFunc: func(r *middleware.Request) policy.Limit {
		return l(name, tierOf(customerOf(r.Request)))
	}}
}

// tierOf stands in for a look-up of the customer's plan.
func tierOf(customer string) string {
	if strings.HasPrefix(customer, "gold-") {
		return "gold"
	}
	return ""
}

func defaultLimits() (limits, error) {
	set, err := file.Parse("limits.yaml", builtInLimits)
	if err != nil {
		return nil, err
	}
	return func(name, tier string) policy.Limit {
		limit, _ := set.Limit(name, tier)
		return limit
	}, nil
}

// limitsOf follows a file through its reloads.
func limitsOf(f *file.File) (limits, error) {
	refs := map[string]*file.Ref{}
	for _, name := range limitNames() {
		ref, err := f.Use(name)
		if err != nil {
			return nil, err
		}
		if want := decimalsOf(name); ref.Decimals() != want {
			return nil, fmt.Errorf("the limit %q has decimals: %d; the bank needs decimals: %d", name, ref.Decimals(), want)
		}
		refs[name] = ref
	}
	return func(name, tier string) policy.Limit { return refs[name].Limit(tier) }, nil
}
