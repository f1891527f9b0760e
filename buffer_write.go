package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ItemErrors is what the sink of a [Buffer] returns when items fail one by one,
// as in a bulk request that is answered 200 with a 429 for some. errs has an
// entry for each item of the batch: nil if it was written, a [Permanent] error to
// drop it, and any other to retry it. If none is an error the result is nil, which
// says that the whole batch was written: so check first that the answer covers it.
//
// The failed items go first among their priority in the next batch. The drain
// backs off only if none of the batch was written. With an error among the wrong
// number of entries, the whole batch is retried.
func ItemErrors(errs []error) error {
	first := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if first < 0 {
		return nil
	}
	return &bufferItemErrors{errs: slices.Clone(errs), first: first}
}

// bufferItemErrors does not unwrap, or one permanent item would doom the rest.
type bufferItemErrors struct {
	errs  []error
	first int
}

func (e *bufferItemErrors) Error() string {
	return fmt.Sprintf("weir: some of %d items failed; the first is item %d: %v", len(e.errs), e.first, e.errs[e.first])
}

var errSinkPanicked = errors.New("weir: the sink panicked")

// bufferWrites is what a buffer knows of its sink.
type bufferWrites[T any] struct {
	out        []*bufferWrite[T]
	readySince time.Time     // when a batch began to wait for the pacer, or zero
	mean       time.Duration // of the latest calls
	failures   int           // in a row, up to the backoff's last step
	outages    uint64        // how often the drain has backed off
	resume     time.Time     // when the pause after a failure ends, or zero
}

// A bufferWrite is one call of the sink.
type bufferWrite[T any] struct {
	items   []*bufferItem[T]
	start   time.Time
	outages uint64 // the buffer's, at the start
}

// take starts a write of up to n items. It returns nil if there are none.
func (b *Buffer[T]) take(n int) *bufferWrite[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n = min(n, b.queue.len()); n == 0 {
		return nil
	}
	w := &bufferWrite[T]{items: make([]*bufferItem[T], n), start: time.Now(), outages: b.writes.outages}
	for i := range w.items {
		w.items[i] = b.queue.pop()
	}
	b.crowded = b.blocked.Len() > 0
	b.writes.out = append(b.writes.out, w)
	return w
}

func (b *Buffer[T]) write(ctx context.Context, run *bufferRun[T], w *bufferWrite[T]) {
	batch := make([]T, len(w.items))
	for i, it := range w.items {
		batch[i] = it.value
	}
	err := errSinkPanicked
	defer func() { // so that whoever recovers from a panic can still have the items
		result := w.sort(err)
		if b.finish(w, &result, ctx.Err() != nil) && b.config.OnDrop != nil {
			for i, it := range result.dropped {
				b.config.OnDrop(it.value, result.reasons[i])
			}
		}
	}()
	err = run.sink(ctx, batch)
}

// A bufferResult is the items of a write, sorted by the sink's answer.
type bufferResult[T any] struct {
	err                       error
	written, retried, dropped []*bufferItem[T]
	reasons                   []error   // of the dropped
	retryAt                   time.Time // the latest that the sink named
}

func (w *bufferWrite[T]) sort(err error) bufferResult[T] {
	if err == nil {
		return bufferResult[T]{written: w.items}
	}
	r := bufferResult[T]{err: err}
	each, itemized := errors.AsType[*bufferItemErrors](err)
	if itemized && len(each.errs) != len(w.items) {
		r.err = fmt.Errorf("weir: the sink gave ItemErrors %d entries for a batch of %d", len(each.errs), len(w.items))
		r.retried = w.items
		return r
	}
	allPermanent := IsPermanent(err)
	for i, it := range w.items {
		if itemized {
			if err = each.errs[i]; allPermanent {
				err = Permanent(err)
			}
		}
		switch {
		case err == nil:
			r.written = append(r.written, it)
		case IsPermanent(err):
			r.dropped, r.reasons = append(r.dropped, it), append(r.reasons, err)
		default:
			r.retried = append(r.retried, it)
			if limited, ok := errors.AsType[*LimitedError](err); ok {
				r.retryAt = later(r.retryAt, limited.RetryAt)
			}
		}
	}
	return r
}

// finish ends a write, and returns false if Shutdown has taken its items. A write
// that was stopped is no failure of the sink's.
func (b *Buffer[T]) finish(w *bufferWrite[T], r *bufferResult[T], stopped bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	ws, now := &b.writes, time.Now()
	at := slices.Index(ws.out, w)
	if at < 0 {
		return false
	}
	ws.out = slices.Delete(ws.out, at, at+1)
	ws.mean += (now.Sub(w.start) - ws.mean) / 8
	for _, it := range r.written {
		b.forget(it, &b.stats.Written)
	}
	for _, it := range r.dropped {
		b.forget(it, &b.stats.Dropped)
	}
	for _, it := range r.retried {
		b.queue.add(it)
		b.stats.Retried++
	}
	if r.err != nil && !stopped {
		b.stats.SinkFailures++
		b.report.sinkErr = r.err
	}
	// Writes that were out together when one failed met the same outage.
	if w.outages == ws.outages && !stopped {
		if len(r.written) > 0 || len(r.retried) == 0 {
			ws.failures = 0
		} else {
			ws.outages++
			ws.failures = min(ws.failures+1, max(b.config.Backoff.Retries(), 1))
			ws.resume = later(ws.resume, now.Add(b.config.Backoff.Delay(ws.failures)))
		}
	}
	ws.resume = later(ws.resume, r.retryAt)
	b.changed()
	b.unblock()
	if b.config.Writers > 1 { // a lone writer is the drain itself
		b.signal()
	}
	return true
}
