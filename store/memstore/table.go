package memstore

import (
	"math"
	"sync/atomic"
)

const (
	pageBits = 7
	pageSize = 1 << pageBits
	minCells = 8

	positionMask = 1<<24 - 1
)

// A table maps keys to values that expire. A Go map would take half as much
// memory again, never gives any back, and cannot be swept from where the last
// step stopped.
//
// Entries lie densely in pages, at positions counted from 1. Removing one moves
// the last into its place, so a pointer to an entry is good only until the next
// sweep, which needs the shard's lock.
type table[V any] struct {
	// index is probed linearly. A cell is 0, or a position under the top byte of
	// its entry's hash, so that a lookup seldom reads an entry but the right one.
	index   []uint32
	pages   [][]entry[V]
	name    string
	size    uint32
	soonest second // no entry expires earlier, but for those a sweep has yet to visit
	unswept uint32 // entries that the sweep in progress has yet to visit
	count   *atomic.Int64
	group   *group[V]
}

type entry[V any] struct {
	value   V
	key     key
	hash    uint32
	expires second
}

// A second is a Unix time, which is all the precision that garbage needs.
type second uint32

const never second = math.MaxUint32

// secondAfter returns the first second after a time in microseconds.
func secondAfter(at int64) second { return second(min(max(at/1e6+1, 0), int64(never))) }

func (t *table[V]) at(position uint32) *entry[V] {
	return &t.pages[(position-1)>>pageBits][(position-1)&(pageSize-1)]
}

func (t *table[V]) mask() uint32 { return uint32(len(t.index) - 1) }

func (t *table[V]) insert(p *place, expires second) *entry[V] {
	if int(t.size) >= len(t.index)/4*3 {
		t.reindex(max(2*len(t.index), minCells))
	}
	page := int(t.size >> pageBits)
	switch {
	case page < len(t.pages):
	case page == 0: // most tables stay small
		t.pages = append(t.pages, nil)
	default:
		t.pages = append(t.pages, make([]entry[V], 0, pageSize))
	}
	t.pages[page] = append(t.pages[page], entry[V]{key: p.key, hash: uint32(p.hash), expires: expires})
	t.size++
	t.link(t.size)
	t.soonest = min(t.soonest, expires)
	t.count.Add(1)
	return t.at(t.size)
}

func (t *table[V]) reindex(cells int) {
	t.index = make([]uint32, cells)
	for position := uint32(1); position <= t.size; position++ {
		t.link(position)
	}
}

func (t *table[V]) link(position uint32) {
	t.index[t.cellOf(t.at(position).hash, 0)] = t.at(position).hash&^positionMask | position
}

// cellOf returns the first cell for a hash that holds position, or is free if
// position is 0.
func (t *table[V]) cellOf(hash, position uint32) uint32 {
	cell := hash & t.mask()
	for t.index[cell]&positionMask != position {
		cell = (cell + 1) & t.mask()
	}
	return cell
}

// unlink frees a position's cell, and closes the gap so that no probe ends early.
func (t *table[V]) unlink(position uint32) {
	gap := t.cellOf(t.at(position).hash, position)
	for cell := (gap + 1) & t.mask(); t.index[cell] != 0; cell = (cell + 1) & t.mask() {
		if home := t.at(t.index[cell] & positionMask).hash; (cell-home)&t.mask() >= (cell-gap)&t.mask() {
			t.index[gap], gap = t.index[cell], cell
		}
	}
	t.index[gap] = 0
}

func (t *table[V]) remove(position uint32) {
	t.unlink(position)
	if moved := t.at(t.size); position != t.size {
		t.index[t.cellOf(moved.hash, t.size)] = moved.hash&^positionMask | position
		*t.at(position) = *moved
	}
	*t.at(t.size) = entry[V]{}
	t.size--
	last := len(t.pages) - 1
	if t.pages[last] = t.pages[last][:len(t.pages[last])-1]; len(t.pages[last]) == 0 {
		t.pages[last] = nil
		t.pages = t.pages[:last]
	}
	if len(t.index) > minCells && int(t.size) < len(t.index)/16 {
		t.reindex(max(len(t.index)/4, minCells))
	}
}

// sweep implements sweepable. It goes from the last entry to the first, so that
// what remove moves has been visited or is new.
func (t *table[V]) sweep(cutoff second, budget int) (left int, done bool) {
	if t.unswept == 0 {
		if t.soonest > cutoff {
			return budget - 1, true
		}
		t.unswept, t.soonest = t.size, never
	}
	before := t.size
	for ; t.unswept > 0 && budget > 0; t.unswept, budget = t.unswept-1, budget-1 {
		if expires := t.at(t.unswept).expires; expires <= cutoff {
			t.remove(t.unswept)
		} else {
			t.soonest = min(t.soonest, expires)
		}
	}
	t.count.Add(int64(t.size) - int64(before))
	return budget, t.unswept == 0
}

func (t *table[V]) nextExpiry() second { return t.soonest }

func (t *table[V]) dropIfEmpty() bool {
	if t.size > 0 {
		return false
	}
	delete(t.group.byName, t.name)
	if t.group.last == t {
		t.group.last = nil
	}
	return true
}

// A group is one shard's tables of one kind of value. Its zero value is empty.
type group[V any] struct {
	last   *table[V] // spares the map lookup when one limit is in use
	byName map[string]*table[V]
}

func (g *group[V]) table(name string) *table[V] {
	if g.last == nil || g.last.name != name {
		t := g.byName[name]
		if t == nil {
			return nil
		}
		g.last = t
	}
	return g.last
}

// find returns the entry at p in the named table, or nil. The entry may have
// expired: its value must say so itself.
func (g *group[V]) find(name string, p *place) *entry[V] {
	t := g.table(name)
	if t == nil {
		return nil
	}
	hash := uint32(p.hash)
	for cell := hash & t.mask(); t.index[cell] != 0; cell = (cell + 1) & t.mask() {
		if position := t.index[cell] ^ hash&^positionMask; position <= positionMask {
			if e := t.at(position); e.key == p.key {
				return e
			}
		}
	}
	return nil
}

// A slot says in which table a value belongs. Its place is passed apart, or it
// would escape to the heap with the name.
type slot struct {
	shard *shard
	name  string
	count *atomic.Int64 // which of the store's allowances it draws on
}

// put writes a value that is garbage after the time expires. e is what find
// returned for p.
func (g *group[V]) put(s *Store, at slot, p *place, e *entry[V], value V, expires int64) {
	if e == nil {
		e = g.create(s, at, p, secondAfter(expires))
	} else if t := g.table(at.name); secondAfter(expires) < t.soonest {
		t.soonest = secondAfter(expires)
		s.sweepAfter(t.soonest)
	}
	e.value, e.expires = value, secondAfter(expires)
}

func (g *group[V]) create(s *Store, at slot, p *place, expires second) *entry[V] {
	t := g.table(at.name)
	if t == nil {
		t = &table[V]{soonest: never, count: at.count, name: at.name, group: g}
		if g.byName == nil {
			g.byName = map[string]*table[V]{}
		}
		g.byName[at.name] = t
		at.shard.tables = append(at.shard.tables, t)
	}
	s.sweepAfter(expires)
	return t.insert(p, expires)
}
