package weir

import (
	"container/heap"
	"time"
)

// A bufferItem is an item and its rank.
type bufferItem[T any] struct {
	value    T
	priority int
	order    uint64
	size     int64
	keep     bool
	arrived  time.Time
	index    [2]int        // in the heap of each bufferEnd
	put      *bufferPut[T] // while a Put waits with it
}

func (it *bufferItem[T]) before(other *bufferItem[T]) bool {
	return it.priority > other.priority || it.priority == other.priority && it.order < other.order
}

// A bufferEnd says which item a heap has on top.
type bufferEnd uint8

const (
	bufferFront bufferEnd = iota // the next to leave
	bufferBack                   // the last to leave
)

// A bufferHeap is a [heap.Interface].
type bufferHeap[T any] struct {
	end   bufferEnd
	items []*bufferItem[T]
}

func (h *bufferHeap[T]) Len() int { return len(h.items) }

func (h *bufferHeap[T]) Less(i, j int) bool {
	return h.items[i].before(h.items[j]) == (h.end == bufferFront)
}

func (h *bufferHeap[T]) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	h.items[i].index[h.end], h.items[j].index[h.end] = i, j
}

func (h *bufferHeap[T]) Push(x any) {
	it := x.(*bufferItem[T])
	it.index[h.end] = len(h.items)
	h.items = append(h.items, it)
}

func (h *bufferHeap[T]) Pop() any {
	last := len(h.items) - 1
	it := h.items[last]
	h.items[last], h.items = nil, h.items[:last]
	return it
}

// top returns nil if the heap is empty.
func (h *bufferHeap[T]) top() *bufferItem[T] {
	if len(h.items) == 0 {
		return nil
	}
	return h.items[0]
}

func (h *bufferHeap[T]) add(it *bufferItem[T])    { heap.Push(h, it) }
func (h *bufferHeap[T]) remove(it *bufferItem[T]) { heap.Remove(h, it.index[h.end]) }

// A bufferQueue holds the items that wait for the sink. An item that is added
// again returns to the place that it had.
type bufferQueue[T any] struct {
	all       bufferHeap[T]
	evictable bufferHeap[T]
}

func newBufferQueue[T any]() bufferQueue[T] {
	return bufferQueue[T]{all: bufferHeap[T]{end: bufferFront}, evictable: bufferHeap[T]{end: bufferBack}}
}

func (q *bufferQueue[T]) len() int { return q.all.Len() }

func (q *bufferQueue[T]) add(it *bufferItem[T]) {
	q.all.add(it)
	if !it.keep {
		q.evictable.add(it)
	}
}

func (q *bufferQueue[T]) remove(it *bufferItem[T]) {
	q.all.remove(it)
	if !it.keep {
		q.evictable.remove(it)
	}
}

func (q *bufferQueue[T]) pop() *bufferItem[T] {
	it := q.all.top()
	q.remove(it)
	return it
}

// evict removes items of less than the given priority, last first, until they
// come to at least count and bytes. If they cannot, it removes none.
func (q *bufferQueue[T]) evict(priority, count int, bytes int64) (evicted []*bufferItem[T], ok bool) {
	for count > 0 || bytes > 0 {
		it := q.evictable.top()
		if it == nil || it.priority >= priority {
			for _, it := range evicted {
				q.add(it)
			}
			return nil, false
		}
		q.remove(it)
		evicted, count, bytes = append(evicted, it), count-1, bytes-it.size
	}
	return evicted, true
}

// oldest returns the earliest arrival in a queue that is not empty. It visits
// every item, so it is for a queue of less than a batch.
func (q *bufferQueue[T]) oldest() time.Time {
	at := q.all.top().arrived
	for _, it := range q.all.items {
		at = earlier(at, it.arrived)
	}
	return at
}
