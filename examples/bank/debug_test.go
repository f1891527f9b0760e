package main

import (
	"encoding/json"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
)

func TestDebugReportsTheLiveHeap(t *testing.T) {
	var out strings.Builder
	stop, err := serveDebug("127.0.0.1:0", &out)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	ballast := make([]byte, 32<<20)
	resp, err := http.Get(strings.TrimSpace(strings.TrimPrefix(out.String(), "debugging on ")))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var size struct{ Heap, Goroutines int }
	if err := json.NewDecoder(resp.Body).Decode(&size); err != nil || size.Heap < len(ballast) || size.Goroutines < 2 {
		t.Errorf("got %+v, %v", size, err)
	}
	runtime.KeepAlive(ballast)

	if _, err := serveDebug("127.0.0.1", io.Discard); err == nil || !strings.Contains(err.Error(), "-debug") {
		t.Errorf("an address with no port gave %v", err)
	}
}
