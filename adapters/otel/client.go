package weirotel

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirkit/weir/transport"
)

// beginAttempt starts an internal span: the client span is otelhttp's, beneath it.
func (o *observer) beginAttempt(ctx context.Context, e transport.AttemptEvent) context.Context {
	return o.begin(ctx, e, e.EventName(), trace.WithTimestamp(e.Start))
}

func (o *observer) observeAttempt(ctx context.Context, e transport.AttemptEvent) {
	server := (&url.URL{Host: e.Host}).Hostname()
	if e.Resend > 0 {
		o.retries.Add(ctx, 1, o.with(serverKey, server))
	}
	if e.Throttled {
		o.refusals.Add(ctx, 1, o.with(serverKey, server))
	}
	if e.Degraded {
		o.storeErrors.Add(ctx, 1, o.with(operationKey, "attempt"))
	}

	span := o.spanOf(ctx, e, e.Start)
	defer end(span, e.Start, e.Duration)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("http.request.method", text(e.Method)), serverKey.String(text(server)), attribute.Int("http.request.resend_count", e.Resend),
		attribute.Bool("weir.throttled", e.Throttled), attribute.Bool("weir.retry", e.Retry), degradedKey.Bool(e.Degraded),
	)
	if e.Status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", e.Status))
	}
	switch {
	case e.Err != nil:
		span.SetAttributes(attribute.String("error.type", "_OTHER"))
		span.SetStatus(codes.Error, text(e.Err.Error()))
	case e.Status >= http.StatusBadRequest:
		span.SetAttributes(attribute.String("error.type", strconv.Itoa(e.Status)))
		span.SetStatus(codes.Error, "")
	}
}

func (o *observer) observeDeadLetter(ctx context.Context, e transport.DeadLetterEvent) {
	if e.KeepErr != nil {
		o.storeErrors.Add(ctx, 1, o.with(operationKey, "dead_letter"))
	} else {
		o.deadLetters.Add(ctx, 1, o.with(jobKey, e.Name))
	}
}
