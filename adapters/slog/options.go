package weirslog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

// Options configure a [Handler]. A nil *Options means the defaults. The fields
// that [weir.BufferConfig] also has mean the same there.
type Options struct {
	// HandlerOptions set the least level, which is Info by default, and shape the
	// JSON as they do for [slog.NewJSONHandler].
	HandlerOptions slog.HandlerOptions

	// Keep is the least level that is never shed. The default is [slog.LevelWarn].
	Keep slog.Leveler
	// MaxWait is how long logging at such a level may wait for room, before the
	// record goes to Fallback. Once one has waited in vain, none waits until the
	// sink has taken a batch. The default is 100 ms.
	MaxWait time.Duration
	// Fallback gets the records that must not be lost and cannot go to the sink.
	// It gets them as they were logged, so it needs its own ReplaceAttr to redact
	// them. The default writes JSON to standard error, with HandlerOptions. That
	// also stands in for the initial handler of [slog.Default], which would lead
	// back here after [slog.SetDefault].
	Fallback slog.Handler

	// Limiter paces the drain, and its observer is told what is shed. The default
	// counts in memory, and warns Fallback once a second while anything is shed or
	// the sink fails.
	Limiter *weir.Limiter
	// Key names the counter that replicas share. The default is "logs".
	Key string
	// OnStoreFailure says how to drain while the store is down. The default is the
	// limiter's.
	OnStoreFailure weir.FailureRule

	// Capacity is the most records held. The default is 10,000.
	Capacity int
	// MaxBytes is the most JSON held. The default is 16 MiB.
	MaxBytes int64
	// BatchSize is the most records in one call of the sink. The default is 1.
	BatchSize int
	// BatchWait is how long a record waits for its batch to fill. The default is 1
	// second.
	BatchWait time.Duration
	// Writers is the most calls of the sink at one time. The default is 1.
	Writers int
	// Backoff is the pause after the sink fails. The default doubles from 100 ms
	// to 6.4 s.
	Backoff policy.Backoff
}

func (o Options) withDefaults() Options {
	if o.Keep == nil {
		o.Keep = slog.LevelWarn
	}
	if o.Fallback == nil || fmt.Sprintf("%T", o.Fallback) == "*slog.defaultHandler" {
		o.Fallback = slog.NewJSONHandler(os.Stderr, &o.HandlerOptions)
	}
	if o.Limiter == nil {
		o.Limiter = weir.New(nil, &weir.Options{Observer: warnings(o.Fallback)})
	}
	o.MaxWait = cmp.Or(o.MaxWait, 100*time.Millisecond)
	o.Key = cmp.Or(o.Key, "logs")
	o.Capacity = cmp.Or(o.Capacity, 10_000)
	o.MaxBytes = cmp.Or(o.MaxBytes, 16<<20)
	return o
}

func warnings(to slog.Handler) weir.Observer {
	all := weir.LogObserver(slog.New(to))
	return weir.ObserverFunc(func(ctx context.Context, e weir.Event) {
		if e.Level() >= slog.LevelWarn {
			all.Observe(ctx, e)
		}
	})
}
