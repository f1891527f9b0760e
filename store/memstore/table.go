package memstore

import (
	"hash/maphash"
	"math"
	"sync/atomic"
)

const (
	pageBits = 7
	pageSize = 1 << pageBits
	minHeads = 4
)

// A table maps keys to values that expire. A Go map would take half as much
// memory again, never gives any back, and cannot be swept from where the last
// step stopped.
//
// Entries lie densely in pages and are chained from heads by their position
// plus 1. Removing one moves the last into its place, so a pointer to an entry
// is good only until the next sweep, which needs the shard's lock.
type table[V any] struct {
	heads   []uint32
	pages   [][]entry[V]
	size    uint32
	soonest second // no entry expires earlier, but for those a sweep has yet to visit
	unswept uint32 // entries that the sweep in progress has yet to visit
	seed    maphash.Seed
	count   *atomic.Int64
	name    string
	group   *group[V]
}

type entry[V any] struct {
	value   V
	key     key
	next    uint32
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

func (t *table[V]) head(hash uint64) *uint32 { return &t.heads[hash&uint64(len(t.heads)-1)] }

func (t *table[V]) insert(p *place, expires second) *entry[V] {
	if int(t.size) >= len(t.heads) {
		t.rehash(max(2*len(t.heads), minHeads))
	}
	page := int(t.size >> pageBits)
	switch {
	case page < len(t.pages):
	case page == 0: // most tables stay small
		t.pages = append(t.pages, nil)
	default:
		t.pages = append(t.pages, make([]entry[V], 0, pageSize))
	}
	head := t.head(p.hash)
	t.pages[page] = append(t.pages[page], entry[V]{key: p.key, next: *head, expires: expires})
	t.size++
	*head = t.size
	t.soonest = min(t.soonest, expires)
	t.count.Add(1)
	return t.at(t.size)
}

func (t *table[V]) rehash(heads int) {
	t.heads = make([]uint32, heads)
	for position := uint32(1); position <= t.size; position++ {
		e := t.at(position)
		head := t.head(e.key.hash(t.seed))
		e.next, *head = *head, position
	}
}

// link returns the head or next field that points to position.
func (t *table[V]) link(position uint32) *uint32 {
	link := t.head(t.at(position).key.hash(t.seed))
	for *link != position {
		link = &t.at(*link).next
	}
	return link
}

func (t *table[V]) remove(position uint32) {
	*t.link(position) = t.at(position).next
	if position != t.size {
		*t.link(t.size) = position
		*t.at(position) = *t.at(t.size)
	}
	*t.at(t.size) = entry[V]{}
	t.size--
	last := len(t.pages) - 1
	if t.pages[last] = t.pages[last][:len(t.pages[last])-1]; len(t.pages[last]) == 0 {
		t.pages[last] = nil
		t.pages = t.pages[:last]
	}
	if len(t.heads) > minHeads && int(t.size) < len(t.heads)/8 {
		t.rehash(max(len(t.heads)/4, minHeads))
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
	for position := *t.head(p.hash); position != 0; {
		e := t.at(position)
		if e.key == p.key {
			return e
		}
		position = e.next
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
	}
	e.value, e.expires = value, secondAfter(expires)
}

func (g *group[V]) create(s *Store, at slot, p *place, expires second) *entry[V] {
	t := g.table(at.name)
	if t == nil {
		t = &table[V]{soonest: never, seed: s.seed, count: at.count, name: at.name, group: g}
		if g.byName == nil {
			g.byName = map[string]*table[V]{}
		}
		g.byName[at.name] = t
		at.shard.tables = append(at.shard.tables, t)
	}
	s.sweepAfter(expires)
	return t.insert(p, expires)
}
