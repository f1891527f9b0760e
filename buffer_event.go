package weir

import "log/slog"

// BufferStats are the figures of a [Buffer]. Every accepted item is in exactly
// one of Depth, Written, Evicted, Dropped and Returned. What was shed for lack of
// room is Refused plus Evicted.
type BufferStats struct {
	// Depth is the number of items held now, with those that are out with the sink.
	Depth int
	// Bytes is their size, or 0 without [BufferConfig.Size].
	Bytes int64

	// Accepted counts the items that Put took.
	Accepted int64
	// Refused counts the items that Put had no room for.
	Refused int64
	// Evicted counts the accepted items that made way for a higher priority.
	Evicted int64
	// Written counts the items that the sink took.
	Written int64
	// Dropped counts the items that the sink failed with a [Permanent] error.
	Dropped int64
	// Returned counts the items that Shutdown handed back.
	Returned int64
	// Retried counts each time that a failed item went back into the queue.
	Retried int64
	// SinkFailures counts the calls of the sink that failed, wholly or in part.
	SinkFailures int64
	// StoreFailures counts the times that the store could not pace the drain.
	StoreFailures int64
}

// A BufferEvent sums up what a [Buffer] did since its previous event. One is
// sent a second after something changed, on a goroutine of its own, and a last
// one by Shutdown. There is no event for a single item, and the drain sends no
// [DecisionEvent]: an observer that logs into the buffer would feed on them.
type BufferEvent struct {
	// Limit is the name of [BufferConfig.Drain].
	Limit string
	// BufferStats has Depth and Bytes as they are now, and the counts since the
	// previous event.
	BufferStats
	// SinkErr and StoreErr are the last errors since the previous event, or nil.
	SinkErr, StoreErr error
}

// EventName returns "weir.buffer".
func (BufferEvent) EventName() string { return "weir.buffer" }

// Level is Warn if anything was shed, dropped or handed back, or the sink or the
// store failed, and otherwise Debug.
func (e BufferEvent) Level() slog.Level {
	if e.Refused+e.Evicted+e.Dropped+e.Returned+e.SinkFailures+e.StoreFailures > 0 {
		return slog.LevelWarn
	}
	return slog.LevelDebug
}

// LogValue implements [Event]. It leaves out counts of 0, and SinkErr, whose text
// may quote an item or a URL with a credential.
func (e BufferEvent) LogValue() slog.Value {
	attrs := []slog.Attr{slog.String("limit", e.Limit), slog.Int("depth", e.Depth)}
	for _, count := range []slog.Attr{
		slog.Int64("bytes", e.Bytes), slog.Int64("accepted", e.Accepted), slog.Int64("written", e.Written),
		slog.Int64("refused", e.Refused), slog.Int64("evicted", e.Evicted), slog.Int64("dropped", e.Dropped),
		slog.Int64("returned", e.Returned), slog.Int64("retried", e.Retried),
		slog.Int64("sink_failures", e.SinkFailures), slog.Int64("store_failures", e.StoreFailures),
	} {
		if count.Value.Int64() != 0 {
			attrs = append(attrs, count)
		}
	}
	if e.StoreErr != nil {
		attrs = append(attrs, slog.Any("error", e.StoreErr))
	}
	return slog.GroupValue(attrs...)
}
