package weir

import (
	"context"
	"sync"
	"time"
)

const bufferReportEvery = time.Second

// bufferReport is what a buffer has yet to tell its observer.
type bufferReport struct {
	sending sync.Mutex // keeps events in order; taken before Buffer.mu

	// Guarded by Buffer.mu.
	timer             *time.Timer // nil unless an event is pending
	sent              BufferStats
	sinkErr, storeErr error
}

// changed makes sure that an event follows. The caller holds b.mu.
func (b *Buffer[T]) changed() {
	if b.observer != nil && b.report.timer == nil {
		b.report.timer = time.AfterFunc(bufferReportEvery, b.flushReport)
	}
}

func (b *Buffer[T]) storeFailed(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stats.StoreFailures++
	b.report.storeErr = err
	b.changed()
}

func (b *Buffer[T]) flushReport() {
	if b.observer == nil {
		return
	}
	b.report.sending.Lock()
	defer b.report.sending.Unlock()
	if ctx, e, news := b.event(); news {
		b.observer.Observe(ctx, e)
	}
}

// event returns the event that is due, and the context of Run to send it with.
func (b *Buffer[T]) event() (ctx context.Context, e BufferEvent, news bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r, now, then := &b.report, b.stats, b.report.sent
	if r.timer != nil {
		r.timer.Stop()
	}
	e = BufferEvent{Limit: b.config.Drain.Name(), SinkErr: r.sinkErr, StoreErr: r.storeErr, BufferStats: BufferStats{
		Depth: now.Depth, Bytes: now.Bytes,
		Accepted: now.Accepted - then.Accepted, Refused: now.Refused - then.Refused,
		Evicted: now.Evicted - then.Evicted, Written: now.Written - then.Written,
		Dropped: now.Dropped - then.Dropped, Returned: now.Returned - then.Returned,
		Retried: now.Retried - then.Retried, SinkFailures: now.SinkFailures - then.SinkFailures,
		StoreFailures: now.StoreFailures - then.StoreFailures,
	}}
	r.timer, r.sent, r.sinkErr, r.storeErr = nil, now, nil, nil
	if ctx = context.Background(); b.run != nil {
		ctx = b.run.values
	}
	return ctx, e, now != then
}
