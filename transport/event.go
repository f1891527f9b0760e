package transport

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"
)

// An AttemptEvent reports one attempt at a request, when its response's headers
// have arrived or it has failed. A [weir.Tracer] is also given it before the
// attempt, with only Method, Host, Resend, Degraded and Start set.
//
// Waits between attempts are reported as [weir.WaitEvent].
type AttemptEvent struct {
	Method string
	// Host is the URL's host, with any port. No more of the URL is told.
	Host string
	// Resend counts the attempts before this one.
	Resend int
	// Status is 0 if there was no response.
	Status int
	// Throttled reports that the provider refused for rate or quota.
	Throttled bool
	// Retry reports that another attempt is to follow.
	Retry bool
	// Degraded reports that the store failed, and [Options.OnStoreFailure] let the
	// attempt go.
	Degraded bool
	// Start and Duration cover the attempt, without the waits before it.
	Start    time.Time
	Duration time.Duration
	// Err is why there was no response, or nil. Its text holds no query string or
	// credential.
	Err error
}

// EventName returns "weir.attempt".
func (AttemptEvent) EventName() string { return "weir.attempt" }

// Level is Warn if the store failed, or if a refusal, 5xx or error is not retried.
// It is Info for an attempt that is retried, and otherwise Debug.
func (e AttemptEvent) Level() slog.Level {
	switch {
	case e.Degraded, !e.Retry && (e.Throttled || e.Err != nil || e.Status >= http.StatusInternalServerError):
		return slog.LevelWarn
	case e.Retry:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}

// LogValue implements [weir.Event].
func (e AttemptEvent) LogValue() slog.Value {
	attrs := []slog.Attr{
		slog.String("method", e.Method), slog.String("host", e.Host), slog.Int("resend", e.Resend), slog.Duration("duration", e.Duration),
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	} else {
		attrs = append(attrs, slog.Int("status", e.Status))
	}
	for _, flag := range [...]slog.Attr{slog.Bool("throttled", e.Throttled), slog.Bool("retry", e.Retry), slog.Bool("degraded", e.Degraded)} {
		if flag.Value.Bool() {
			attrs = append(attrs, flag)
		}
	}
	return slog.GroupValue(attrs...)
}

func (a *attempt) event() AttemptEvent {
	e := AttemptEvent{
		Method: cmp.Or(a.req.Method, http.MethodGet), Host: a.req.URL.Host, Resend: a.resend,
		Throttled: a.advice.Throttled, Degraded: a.degraded, Start: a.start, Duration: a.duration, Err: a.err,
	}
	if a.resp != nil {
		e.Status = a.resp.StatusCode
	}
	return e
}

func (t *Transport) report(a *attempt, retry bool) {
	if t.observer != nil {
		e := a.event()
		e.Retry = retry
		t.observer.Observe(a.ctx, e)
	}
}
