package weirotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weirkit/weir"
)

// A spanKey finds the span that Begin started. The context's current span may be
// another observer's, and one kind of event may nest in another.
type spanKey struct {
	by    *observer
	event string
}

func (o *observer) begin(ctx context.Context, e weir.Event, name string, opts ...trace.SpanStartOption) context.Context {
	ctx, span := o.tracer.Start(ctx, name, opts...)
	return context.WithValue(ctx, spanKey{o, e.EventName()}, span)
}

// spanOf returns the span that Begin started for e. If there is none, as when
// the observer was wrapped in one that is no Tracer, it starts one now.
func (o *observer) spanOf(ctx context.Context, e weir.Event, start time.Time) trace.Span {
	span, begun := ctx.Value(spanKey{o, e.EventName()}).(trace.Span)
	if !begun {
		_, span = o.tracer.Start(ctx, e.EventName(), trace.WithTimestamp(start))
	}
	return span
}

func end(span trace.Span, start time.Time, length time.Duration) {
	span.End(trace.WithTimestamp(start.Add(length)))
}
