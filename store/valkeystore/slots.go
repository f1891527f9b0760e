package valkeystore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weirkit/weir/store"
)

// groupBySlot returns the positions of the digests in each slot, or nil if one
// script call can reach them all.
func groupBySlot(conn *connection, digests []digest) (groups [][]int) {
	if !conn.cluster || !slices.ContainsFunc(digests, func(d digest) bool { return d != digests[0] }) {
		return nil
	}
	var slots []uint16
	for i := range digests {
		slot := digests[i].slot()
		g := slices.Index(slots, slot)
		if g < 0 {
			g, slots, groups = len(slots), append(slots, slot), append(groups, nil)
		}
		groups[g] = append(groups[g], i)
	}
	return groups
}

func pick[T any](all []T, positions []int) []T {
	some := make([]T, len(positions))
	for i, p := range positions {
		some[i] = all[p]
	}
	return some
}

// eachSlot calls do for the items of each slot, even after one fails. Only the
// first call heeds the end of ctx.
func eachSlot[T any](ctx context.Context, s *Store, items []T, digests []digest, do func(context.Context, *ticket, []T, []digest) error) error {
	if len(items) == 0 {
		return nil
	}
	conn, began, err := s.begin(ctx)
	if err != nil {
		return err
	}
	groups := groupBySlot(conn, digests)
	if groups == nil {
		t := s.newTicket(conn, &digests[0], began)
		return do(ctx, &t, items, digests)
	}
	for _, g := range groups {
		t := s.newTicket(conn, &digests[g[0]], s.elapsed())
		failure := do(ctx, &t, pick(items, g), pick(digests, g))
		if failure != nil && errors.Is(failure, ctx.Err()) {
			return failure
		}
		if ctx = context.WithoutCancel(ctx); err == nil {
			err = failure
		}
	}
	return err
}

// A share is the part of a Take that lies in one slot.
type share struct {
	store.Take
	digests []digest
}

// takeInTurn decides charges that lie in several slots.
func (s *Store) takeInTurn(ctx context.Context, conn *connection, began time.Duration, t *store.Take, digests []digest, groups [][]int) error {
	shares := make([]share, len(groups))
	for i, g := range groups {
		shares[i] = share{Take: *t, digests: pick(digests, g)}
		shares[i].Charges, shares[i].Results = pick(t.Charges, g), make([]store.Result, len(g))
	}
	if err := s.decideShares(ctx, conn, began, shares, t.Peek); err != nil {
		return err
	}
	for i, g := range groups {
		for j, p := range g {
			t.Results[p] = shares[i].Results[j]
		}
	}
	return nil
}

// decideShares asks the later slots before it charges the first. So a refusal
// writes nothing unless another caller gets in between, and a flood that one
// limit refuses cannot hold the others' allowances.
func (s *Store) decideShares(ctx context.Context, conn *connection, began time.Duration, shares []share, peek bool) error {
	ask := func(sh *share, peek bool) error {
		sh.Peek = peek
		return s.takeInSlot(ctx, conn, began, &sh.Take, sh.digests)
	}
	for i := 1; i < len(shares); i++ {
		if err := ask(&shares[i], true); err != nil {
			return err
		}
		peek = peek || !fits(&shares[i].Take)
	}
	if err := ask(&shares[0], peek); err != nil || !took(&shares[0].Take) {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	for i := 1; i < len(shares); i++ {
		err := ask(&shares[i], false)
		if err == nil && took(&shares[i].Take) {
			continue
		}
		for j := range i {
			err = errors.Join(err, s.giveBack(ctx, conn, &shares[j].Take, shares[j].digests))
		}
		began = s.elapsed()
		for j := 0; j < i && err == nil; j++ {
			// The results must not show what was given back.
			err = ask(&shares[j], true)
		}
		return err
	}
	return nil
}
