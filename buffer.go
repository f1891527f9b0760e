package weir

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrClosed matches the error of a [Buffer.Put] during or after [Buffer.Shutdown].
var ErrClosed = errors.New("weir: buffer is shut down")

// A Buffer is a bounded priority queue that drains into a sink at the constant
// rate of a leaky bucket. It turns a spike into a steady flow, and sheds what
// matters least when the spike is more than it can hold.
//
// Each item ends in exactly one place: with the sender if [Buffer.Put] fails, in
// the sink, in [BufferConfig.OnDrop], or among those that [Buffer.Shutdown] hands
// back. Items are kept in this process's memory alone, so a crash loses them,
// whatever Keep says. Replicas share the rate, and each has its own order.
//
// A Buffer is safe for concurrent use.
type Buffer[T any] struct {
	config   BufferConfig[T]
	observer Observer
	wake     chan struct{} // tells the drain to look again
	started  chan struct{} // closed by the first Run
	pacer    drainPacer    // belongs to the drain

	mu       sync.Mutex
	queue    bufferQueue[T]
	blocked  bufferHeap[T] // the items of the Puts that wait for room
	arrivals uint64
	crowded  bool // an item has found no room since the last batch left
	closed   bool // Shutdown has begun
	halted   bool // it has stopped draining
	stats    BufferStats
	run      *bufferRun[T] // the latest, or nil
	writes   bufferWrites[T]
	report   bufferReport
}

// A bufferPut is a Put that waits for room.
type bufferPut[T any] struct {
	done    chan struct{} // closed once the fields below are set
	evicted []*bufferItem[T]
	err     error
}

// NewBuffer returns a buffer that is paced by limiter, or by a limiter of its own
// if that is nil. It accepts items at once, and drains when [Buffer.Run] is
// called. The error matches [policy.ErrInvalid].
func NewBuffer[T any](limiter *Limiter, config BufferConfig[T]) (*Buffer[T], error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if limiter == nil {
		limiter = New(nil, nil)
	}
	config.setDefaults(limiter)
	return &Buffer[T]{
		config: config, observer: limiter.observer, queue: newBufferQueue[T](),
		wake: make(chan struct{}, 1), started: make(chan struct{}),
		pacer: drainPacer{limiter: limiter, limit: config.Drain, key: config.Key, onFailure: config.OnStoreFailure, batch: config.BatchSize},
	}, nil
}

// Put offers an item. If the error is nil the buffer has it; otherwise the sender
// still does.
//
// In a full buffer the item evicts those of the lowest priority below its own,
// newest first, that Keep does not mark. If that cannot make room, nothing is
// evicted and Put returns [ErrFull]: at once for an unmarked item, and for a
// marked one only when the context ends, having waited for room. The context
// bounds nothing but that wait. An item above MaxBytes gets [ErrTooLarge].
func (b *Buffer[T]) Put(ctx context.Context, item T) error {
	it := b.rank(item)
	b.mu.Lock()
	evicted, err := b.offer(it)
	put := it.put
	b.mu.Unlock()
	if put != nil {
		evicted, err = b.awaitRoom(ctx, it, put)
	}
	if b.config.OnDrop != nil {
		for _, it := range evicted {
			b.config.OnDrop(it.value, ErrFull)
		}
	}
	return err
}

func (b *Buffer[T]) rank(item T) *bufferItem[T] {
	it := &bufferItem[T]{value: item}
	if b.config.Priority != nil {
		it.priority = b.config.Priority(item)
	}
	if b.config.Size != nil {
		it.size = int64(max(b.config.Size(item), 1))
	}
	it.keep = b.config.Keep != nil && b.config.Keep(item)
	return it
}

// offer accepts it, refuses it, or sets it.put to wait on.
func (b *Buffer[T]) offer(it *bufferItem[T]) (evicted []*bufferItem[T], err error) {
	if b.closed {
		return nil, ErrClosed
	}
	b.changed()
	if it.size > b.config.MaxBytes {
		b.stats.Refused++
		return nil, fmt.Errorf("%w: the item has %d bytes, and the buffer's MaxBytes is %d", ErrTooLarge, it.size, b.config.MaxBytes)
	}
	b.arrivals++
	it.order = b.arrivals
	// Room that is coming free for a large item must not go to small ones behind it.
	if first := b.blocked.top(); first == nil || it.before(first) {
		if evicted, ok := b.admit(it); ok {
			return evicted, nil
		}
	}
	if !it.keep {
		b.stats.Refused++
		return nil, ErrFull
	}
	it.put = &bufferPut[T]{done: make(chan struct{})}
	b.blocked.add(it)
	return nil, nil
}

// admit queues an item, which is in no heap, if it fits or can be made to.
func (b *Buffer[T]) admit(it *bufferItem[T]) (evicted []*bufferItem[T], ok bool) {
	count, bytes := b.stats.Depth+1-b.config.Capacity, it.size-(b.config.MaxBytes-b.stats.Bytes)
	if (count > 0 || bytes > 0) && !b.crowded {
		b.crowded = true
		b.signal()
	}
	if evicted, ok = b.queue.evict(it.priority, count, bytes); !ok {
		return nil, false
	}
	for _, old := range evicted {
		b.forget(old, &b.stats.Evicted)
	}
	if b.config.BatchSize > 1 {
		it.arrived = time.Now()
	}
	b.queue.add(it)
	b.stats.Accepted++
	b.stats.Depth++
	b.stats.Bytes += it.size
	if n := b.queue.len(); n == 1 || n == b.config.BatchSize || b.stats.Depth == b.config.Capacity && n < b.config.BatchSize {
		b.signal()
	}
	return evicted, true
}

// forget frees the room of an item that has left, and counts where it went.
func (b *Buffer[T]) forget(it *bufferItem[T], count *int64) {
	b.stats.Depth--
	b.stats.Bytes -= it.size
	*count++
}

func (b *Buffer[T]) awaitRoom(ctx context.Context, it *bufferItem[T], put *bufferPut[T]) ([]*bufferItem[T], error) {
	select {
	case <-put.done:
		return put.evicted, put.err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if it.put == nil { // it was answered as the context ended
		return put.evicted, put.err
	}
	b.blocked.remove(it)
	b.stats.Refused++
	b.changed()
	b.unblock()
	return nil, fmt.Errorf("%w: %w", ErrFull, ctx.Err())
}

// unblock answers the waiting Puts, in order, for as long as there is an answer.
func (b *Buffer[T]) unblock() {
	for it := b.blocked.top(); it != nil; it = b.blocked.top() {
		b.blocked.remove(it)
		if b.closed {
			it.put.err = ErrClosed
		} else if evicted, ok := b.admit(it); ok {
			it.put.evicted = evicted
		} else {
			b.blocked.add(it)
			return
		}
		close(it.put.done)
		it.put = nil
	}
}

func (b *Buffer[T]) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// Stats returns what the buffer holds now, and its counts since it was made.
func (b *Buffer[T]) Stats() BufferStats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stats
}
