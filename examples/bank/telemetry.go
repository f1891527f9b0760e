package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	weirotel "github.com/weirkit/weir/adapters/otel"
)

// telemetry exports over OTLP if the standard OTEL_* variables ask for it. The
// exporters read their endpoints and headers from those variables themselves.
func telemetry(ctx context.Context) (in instruments, flush func(), err error) {
	traces, tracesErr := exporter("TRACES",
		func() (sdktrace.SpanExporter, error) { return otlptracehttp.New(ctx) },
		func() (sdktrace.SpanExporter, error) { return otlptracegrpc.New(ctx) })
	metrics, metricsErr := exporter("METRICS",
		func() (sdkmetric.Exporter, error) { return otlpmetrichttp.New(ctx) },
		func() (sdkmetric.Exporter, error) { return otlpmetricgrpc.New(ctx) })
	if err := errors.Join(tracesErr, metricsErr); err != nil || traces == nil && metrics == nil {
		return noInstruments(), func() {}, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "bank")), resource.WithFromEnv())
	if err != nil {
		return in, nil, err
	}

	var shutdowns []func(context.Context) error
	if traces != nil {
		provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(traces))
		otel.SetTracerProvider(provider)
		otel.SetTextMapPropagator(propagation.TraceContext{})
		shutdowns = append(shutdowns, provider.Shutdown)
	}
	if metrics != nil {
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithResource(service), sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)))
		otel.SetMeterProvider(provider)
		shutdowns = append(shutdowns, provider.Shutdown)
	}
	in = instruments{
		observer: weirotel.New(nil),
		server:   otelhttp.NewMiddleware("bank"),
		client:   func(base http.RoundTripper) http.RoundTripper { return otelhttp.NewTransport(base) },
	}
	return in, func() {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		for _, shutdown := range shutdowns {
			if err := shutdown(ctx); err != nil {
				otel.Handle(err)
			}
		}
	}, nil
}

// exporter returns the exporter that the variables choose for a signal, or nil.
func exporter[E any](signal string, overHTTP, overGRPC func() (E, error)) (none E, err error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch kind := strings.ToLower(os.Getenv("OTEL_" + signal + "_EXPORTER")); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && setting("ENDPOINT") == "":
		return none, nil
	case kind != "" && kind != "otlp":
		return none, fmt.Errorf("OTEL_%s_EXPORTER is %q; it must be otlp or none", signal, kind)
	}
	switch protocol := strings.ToLower(setting("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return overHTTP()
	case "grpc":
		return overGRPC()
	default:
		return none, fmt.Errorf("the OTLP protocol is %q; it must be http/protobuf or grpc", protocol)
	}
}
