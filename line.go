package weir

import (
	"cmp"
	"container/list"
	"slices"

	"github.com/weirkit/weir/internal/exact"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

// A line is the waiters on one counter, by priority and then by arrival.
type line struct {
	counter counter
	bands   []*band // the highest priority first; none is empty
	length  int
	outlook outlook
	nudges  uint64
}

type counter struct{ limit, key string }

func counterOf(c *policy.Charge) counter { return counter{c.Limit.ID(), c.Key} }

// A band is the places of one priority.
type band struct {
	priority int
	places   list.List
	weight   int64 // of all places; it may wrap around, and is then ignored
}

// A place is a waiter's spot in one line.
type place struct {
	waiter  *waiter
	line    *line
	element *list.Element // nil until it is in the line
	entry   int           // the position of the waiter's charge on this counter
	charge  policy.Charge // with the cost of all its charges on this counter
	nudges  uint64        // the line's, when the waiter last went to ask
}

// weight is what a place costs those behind it: its cost, or on a leaky bucket
// the nanoseconds for which it holds them back at its own quota.
func (p *place) weight() int64 {
	l := p.charge.Limit
	if l.Algorithm() != policy.AlgorithmLeakyBucket {
		return p.charge.Cost
	}
	hold, _ := exact.MulAddDiv(p.charge.Cost, int64(l.Period().Duration()), 0, l.Quota())
	return min(hold, int64(store.MaxWait))
}

func placeAt(e *list.Element) *place { return e.Value.(*place) }

// first and last need a line that is not empty.
func (ln *line) first() *place { return placeAt(ln.bands[0].places.Front()) }
func (ln *line) last() *place  { return placeAt(ln.bands[len(ln.bands)-1].places.Back()) }

func (ln *line) findBand(priority int) (i int, found bool) {
	return slices.BinarySearchFunc(ln.bands, priority, func(b *band, priority int) int { return cmp.Compare(priority, b.priority) })
}

// behind returns the last element that arrived before order, or nil, and the
// weight up to and including it. Nearly always that is an end of the band.
func (b *band) behind(order uint64) (*list.Element, int64) {
	if front := b.places.Front(); front == nil || placeAt(front).waiter.order >= order {
		return nil, 0
	}
	e, weight := b.places.Back(), b.weight
	for ; placeAt(e).waiter.order >= order; e = e.Prev() {
		weight -= placeAt(e).weight()
	}
	return e, weight
}

// weightAhead returns the weight of the places that come before w.
func (ln *line) weightAhead(w *waiter) (weight int64) {
	i, found := ln.findBand(w.priority)
	if found {
		_, weight = ln.bands[i].behind(w.order)
	}
	for _, b := range ln.bands[:i] {
		weight += b.weight
	}
	return max(weight, 0)
}

func (ln *line) add(p *place) {
	i, found := ln.findBand(p.waiter.priority)
	if !found {
		ln.bands = slices.Insert(ln.bands, i, &band{priority: p.waiter.priority})
	}
	b := ln.bands[i]
	if after, _ := b.behind(p.waiter.order); after != nil {
		p.element = b.places.InsertAfter(p, after)
	} else {
		p.element = b.places.PushFront(p)
	}
	b.weight += p.weight()
	ln.length++
}

func (ln *line) remove(p *place) {
	i, _ := ln.findBand(p.waiter.priority)
	b := ln.bands[i]
	b.places.Remove(p.element)
	if b.weight -= p.weight(); b.places.Len() == 0 {
		ln.bands = slices.Delete(ln.bands, i, i+1)
	}
	ln.length--
}
