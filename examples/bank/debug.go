package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"time"
)

// serveDebug tells whoever asks at addr how large the process is. It is not
// expvar, which would also show the command line, and so Valkey's password.
func serveDebug(addr string, out io.Writer) (stop func(), err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("-debug: %w", err)
	}
	debug := &http.Server{ReadTimeout: 30 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		runtime.GC() // so that only what is live counts
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		reply(w, http.StatusOK, struct {
			Heap       uint64 `json:"heap"`
			Goroutines int    `json:"goroutines"`
		}{memory.HeapAlloc, runtime.NumGoroutine()})
	})}
	go func() { _ = debug.Serve(listener) }() // until stop
	fmt.Fprintln(out, "debugging on http://"+listener.Addr().String())
	return func() { _ = debug.Close() }, nil
}
