package weirotel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirkit/weir/job"
)

// beginRun starts a trace of its own, since a run may come days after the request
// that added the job, and links it to that request.
func (o *observer) beginRun(ctx context.Context, e job.RunEvent) context.Context {
	opts := []trace.SpanStartOption{trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(e.Start)}
	if adder := linked(e.Link); adder.IsValid() {
		opts = append(opts, trace.WithLinks(trace.Link{SpanContext: adder}))
	}
	return o.begin(ctx, e, "weir.job "+text(e.Name), opts...)
}

// observeRun leaves out the job's ID, step and error, which its author may have
// made of a customer's data.
func (o *observer) observeRun(ctx context.Context, e job.RunEvent) {
	set := o.withBoth(jobKey, e.Name, resultKey, string(e.Outcome))
	o.runs.Add(ctx, 1, set)
	o.runDuration.Record(ctx, e.Duration.Seconds(), set)
	if e.Outcome == job.OutcomeDead {
		o.deadLetters.Add(ctx, 1, o.with(jobKey, e.Name))
	}

	span := o.spanOf(ctx, e, e.Start)
	span.SetAttributes(jobKey.String(text(e.Name)), attribute.Int("weir.job.attempt", e.Attempt), resultKey.String(string(e.Outcome)))
	if e.Outcome == job.OutcomeRetry || e.Outcome == job.OutcomeDead || e.Outcome == job.OutcomeLost {
		span.SetStatus(codes.Error, string(e.Outcome))
	}
	end(span, e.Start, e.Duration)
}

func (o *observer) observeDepth(ctx context.Context, e job.DepthEvent) {
	for state, n := range map[string]int{"pending": e.Pending, "running": e.Running, "dead": e.Dead} {
		o.jobDepth.Record(ctx, int64(n), o.withBoth(jobKey, e.Name, stateKey, state))
	}
}
