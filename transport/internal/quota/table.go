package quota

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/store"
)

// maxGates bounds the keys that a table remembers, apart from those in use.
const maxGates = 10_000

// A Table holds the gates of one transport.
type Table struct {
	store     store.Store // nil if nothing is shared
	onFailure weir.FailureRule
	rules     Rules

	start  time.Time
	offset atomic.Int64 // the store's clock at start

	last atomic.Pointer[Gate] // most tables only ever have one

	mu      sync.Mutex
	gates   map[string]*Gate
	sweepAt int
}

// NewTable returns a table that shares what it learns through st, or keeps it
// to itself if st is nil.
func NewTable(st store.Store, onFailure weir.FailureRule, rules Rules) *Table {
	t := &Table{store: st, onFailure: onFailure, rules: rules, start: time.Now(), gates: map[string]*Gate{}, sweepAt: maxGates}
	t.offset.Store(t.start.UnixMicro())
	return t
}

func (t *Table) elapsed() int64 { return time.Since(t.start).Microseconds() }

// now estimates the store's clock.
func (t *Table) now() int64 { return t.offset.Load() + t.elapsed() }

// setClock notes that the store's clock read storeNow at some moment between two
// values of elapsed. It moves the estimate no further than that proves it wrong,
// so a slow reply adds no error, and returns how far.
func (t *Table) setClock(storeNow, before, after int64) int64 {
	old := t.offset.Load()
	offset := min(max(old, storeNow-after-1), storeNow-before+1)
	if offset != old {
		t.offset.Store(offset)
	}
	return max(offset-old, old-offset)
}

// lock returns the gate of a key, locked. It stays in the table while it is locked
// or has users.
func (t *Table) lock(key string) *Gate {
	for g := t.last.Load(); ; g = t.gate(key) {
		if g == nil || g.key != key {
			continue
		}
		if g.mu.Lock(); !g.swept {
			return g
		}
		g.mu.Unlock()
	}
}

func (t *Table) gate(key string) *Gate {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.gates[key]
	if g == nil {
		if len(t.gates) >= t.sweepAt {
			t.sweep()
		}
		g = &Gate{table: t, key: key, owner: rand.Uint32()}
		if t.store != nil {
			g.note.key, g.turn = notePrefix+key, make(chan struct{}, 1)
		}
		t.gates[key] = g
	}
	t.last.Store(g)
	return g
}

// sweep forgets a quarter of the keys, sparing those in use and, if it can, those
// on which the provider has said to wait.
func (t *Table) sweep() {
	const keep = maxGates * 3 / 4
	now := t.now()
	for _, spareClosed := range []bool{true, false} {
		for key, g := range t.gates {
			if len(t.gates) <= keep {
				break
			}
			g.mu.Lock()
			if g.swept = g.users == 0 && (!spareClosed || !g.closed(request{}, now)); g.swept {
				delete(t.gates, key)
			}
			g.mu.Unlock()
		}
	}
	t.sweepAt = len(t.gates) + maxGates - keep
}
