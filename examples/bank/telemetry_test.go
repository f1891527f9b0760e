package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

func TestTheStandardVariablesTurnOnOTLP(t *testing.T) {
	var mu sync.Mutex
	exported := map[string]string{} // protobuf, in which names stand as they are
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		exported[r.URL.Path] += string(body)
	}))
	defer collector.Close()

	cmd := bankCommand(t, "-tour")
	cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_SERVICE_NAME=test-bank")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	mu.Lock()
	defer mu.Unlock()
	for path, names := range map[string][]string{
		"/v1/traces":  {"test-bank", "weir.decision", "weir.attempt", "weir.wait", "eft-count"},
		"/v1/metrics": {"test-bank", "weir.decisions", "weir.wait.duration"},
	} {
		for _, name := range names {
			if !strings.Contains(exported[path], name) {
				t.Errorf("%s did not get %s", path, name)
			}
		}
		if strings.Contains(exported[path], "fikret") {
			t.Errorf("%s got a customer's name", path)
		}
	}
}

func TestAnUnknownOTLPProtocolIsNamed(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "otlp")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	if _, _, err := telemetry(t.Context()); err == nil || !strings.Contains(err.Error(), `"http/json"; it must be http/protobuf or grpc`) {
		t.Errorf("error %v", err)
	}
}
