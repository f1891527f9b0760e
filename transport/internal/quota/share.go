package quota

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/store"
)

const (
	// notePrefix and the quota key name a record's note.
	notePrefix = "quota:"

	// maxConflicts is how often a round may lose to other processes before the
	// store counts as unavailable.
	maxConflicts = 100
	// maxClockError is how wrong the estimate of the store's clock may prove before
	// a round that wrote nothing is thought through again.
	maxClockError = second / 20

	// Other processes tell no one of their responses, so waiters ask: often just
	// after a change, and seldom if nothing is in flight elsewhere.
	minPoll  = 2 * second / 1000
	maxPoll  = second / 10
	idlePoll = 2 * second
)

// A note is a gate's view of its record in the store.
type note struct {
	key       string
	read      bool   // the store has answered before, so its clock is known
	stored    []byte // the value that it had last
	changedAt int64
	unsaved   bool // the gate's record has changes that the store missed

	// Scratch space.
	draft   record
	encoded []byte
	swap    store.Swap
}

// round is one round on a store. It is called with the turn and mu held, and
// releases mu while the store answers. It reports whether another must follow.
func (g *Gate) round() bool {
	reports, n := g.reports, len(g.waiters)
	g.reports = nil
	again, err := g.commit(reports, n)
	if err != nil {
		again = g.degrade(reports, n, err)
	}
	now := g.table.now()
	poll := idlePoll
	for _, f := range g.record.flights {
		if f.owner != g.owner {
			poll = min(max((now-g.note.changedAt)/10, minPoll), maxPoll)
		}
	}
	if g.reports == nil {
		g.reports = reports[:0]
	}
	return g.settle(min(again, now+poll), n, err != nil)
}

// commit steps the record and swaps it into the store, starting over from the
// store's value whenever another process was first.
func (g *Gate) commit(reports []report, n int) (again int64, err error) {
	nt := &g.note
	for range maxConflicts {
		now, first := g.table.now(), !nt.read
		nt.swap = store.Swap{Key: nt.key, Old: nt.stored, New: nt.stored}
		if !first {
			nt.draft.copyFrom(&g.record)
			again = g.step(&nt.draft, reports, g.waiters[:n], now)
			nt.encoded = nt.draft.encode(nt.encoded[:0])
			nt.swap.New, nt.swap.Life = nt.encoded, time.Duration(nt.draft.expiry()-now)*time.Microsecond
		}
		clockError, err := g.swap()
		wrote := !bytes.Equal(nt.swap.New, nt.swap.Old)
		if err == nil && nt.swap.Swapped && !first && (wrote || clockError <= maxClockError) {
			if wrote {
				nt.stored, nt.encoded, nt.changedAt = nt.encoded, nt.stored, now
			}
			g.record, nt.draft, nt.unsaved = nt.draft, g.record, false
			return again, nil
		}
		for _, w := range g.waiters[:n] {
			w.plan = plan{}
		}
		if err == nil && !nt.swap.Swapped {
			err = g.load(nt.swap.Current)
		}
		if err != nil {
			return 0, err
		}
		nt.read = true
	}
	return 0, fmt.Errorf("other processes changed a provider's quota %d times while this one tried to", maxConflicts)
}

func (g *Gate) swap() (clockError int64, err error) {
	g.mu.Unlock()
	defer g.mu.Lock()
	t := g.table
	before := t.elapsed()
	// The round serves many callers, so none of their contexts may end it.
	if err := t.store.Swap(context.Background(), &g.note.swap); err != nil {
		return 0, err
	}
	return t.setClock(g.note.swap.Now.UnixMicro(), before, t.elapsed()), nil
}

// load takes over the store's value of the record.
func (g *Gate) load(value []byte) error {
	nt := &g.note
	if err := nt.draft.decode(value); err != nil {
		return err
	}
	nt.draft.adopt(g.owner, &g.record)
	if nt.unsaved {
		nt.draft.pauseUntil = max(nt.draft.pauseUntil, g.record.pauseUntil)
	}
	g.record, nt.draft = nt.draft, g.record
	nt.stored, nt.changedAt = append(nt.stored[:0], value...), g.table.now()
	return nil
}

// degrade finishes a round without the store, which failed with err. Under every
// rule the process goes on learning, and tells the store when it is back.
func (g *Gate) degrade(reports []report, n int, err error) (again int64) {
	rule, now := g.table.onFailure, g.table.now()
	if errors.Is(err, store.ErrFormat) {
		rule = weir.FailDeny
	} else if !errors.Is(err, weir.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", weir.ErrUnavailable, err)
	}
	g.note.unsaved = true
	if rule == weir.FailLocal {
		return g.step(&g.record, reports, g.waiters[:n], now)
	}
	for _, w := range g.waiters[:n] {
		w.plan = plan{made: true, err: err}
		if rule == weir.FailAllow {
			w.plan = plan{made: true, stub: stub{route: w.request.Route, quotas: newRoute, at: now}}
		}
	}
	return g.step(&g.record, reports, nil, now)
}
