// Package injob marks the context of a running job. By it package transport
// leaves retries to the job, so that 4 attempts in each layer are not 16 calls.
package injob

import "context"

type key struct{}

// With returns a context that is marked as a job's.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Active reports whether ctx descends from a marked one.
func Active(ctx context.Context) bool { return ctx.Value(key{}) != nil }
