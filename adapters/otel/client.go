package weirotel

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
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
		span.SetAttributes(attribute.String("error.type", errorType(e.Err)))
		span.SetStatus(codes.Error, "")
	case e.Status >= http.StatusBadRequest:
		span.SetAttributes(attribute.String("error.type", strconv.Itoa(e.Status)))
		span.SetStatus(codes.Error, "")
	}
}

// errorType names why an attempt had no response. The error's text is left out: a
// RoundTripper beneath may have put the request's path in it, or a token's.
func errorType(err error) string {
	netErr, isNet := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return "canceled"
	case errors.As(err, new(*net.DNSError)):
		return "dns"
	case errors.Is(err, context.DeadlineExceeded), isNet && netErr.Timeout():
		return "timeout"
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(tls.RecordHeaderError)):
		return "tls"
	case errors.As(err, new(*net.OpError)), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "connection"
	}
	return "_OTHER"
}

func (o *observer) observeDeadLetter(ctx context.Context, e transport.DeadLetterEvent) {
	if e.KeepErr != nil {
		o.storeErrors.Add(ctx, 1, o.with(operationKey, "dead_letter"))
	} else {
		o.deadLetters.Add(ctx, 1, o.with(jobKey, e.Name))
	}
}
