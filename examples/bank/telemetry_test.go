package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// collect starts a collector that speaks OTLP over HTTP and gRPC. got returns what
// a path was sent: protobuf, in which names stand as they are.
func collect(t *testing.T) (url string, got func(path string) string) {
	var mu sync.Mutex
	exported := map[string]string{}
	collector := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		exported[r.URL.Path] += string(body)
		if r.Header.Get("Content-Type") == "application/grpc" {
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Trailer", "Grpc-Status")
			_, _ = w.Write(make([]byte, 5)) // the frame of an empty message
			w.Header().Set("Grpc-Status", "0")
		}
	}))
	collector.Config.Protocols = new(http.Protocols)
	collector.Config.Protocols.SetHTTP1(true)
	collector.Config.Protocols.SetUnencryptedHTTP2(true)
	collector.Start()
	t.Cleanup(collector.Close)
	return collector.URL, func(path string) string {
		mu.Lock()
		defer mu.Unlock()
		return exported[path]
	}
}

func TestTheStandardVariablesTurnOnOTLP(t *testing.T) {
	const service = "/opentelemetry.proto.collector."
	for name, c := range map[string]struct{ protocol, traces, metrics string }{
		"by default": {"", "/v1/traces", "/v1/metrics"},
		"over gRPC":  {"grpc", service + "trace.v1.TraceService/Export", service + "metrics.v1.MetricsService/Export"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, got := collect(t)
			cmd := bankCommand(t, "-tour")
			cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_EXPORTER_OTLP_PROTOCOL="+c.protocol, "OTEL_SERVICE_NAME=test-bank")
			if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "rpc error") {
				t.Fatalf("%v\n%s", err, out)
			}
			for path, names := range map[string][]string{
				c.traces:  {"test-bank", "weir.decision", "weir.attempt", "weir.wait", "eft-count"},
				c.metrics: {"test-bank", "weir.decisions", "weir.wait.duration"},
			} {
				for _, name := range names {
					if !strings.Contains(got(path), name) {
						t.Errorf("%s did not get %s", path, name)
					}
				}
				if strings.Contains(got(path), "fikret") {
					t.Errorf("%s got a customer's name", path)
				}
			}
		})
	}
}

func TestAnUnknownOTLPProtocolIsNamed(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "otlp")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	if _, _, err := telemetry(t.Context()); err == nil || !strings.Contains(err.Error(), `"http/json"; it must be http/protobuf or grpc`) {
		t.Errorf("error %v", err)
	}
}
