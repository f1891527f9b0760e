//go:build !race

package nethttp_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weirkit/weir/adapters/nethttp"
	"github.com/weirkit/weir/middleware"
)

func TestAnAdmissionTakesOneAllocationOrTwo(t *testing.T) {
	wantFewAllocations(t, nethttp.PerIP(1e6, time.Second)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	wantFewAllocations(t, withContext(t, 1e6)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if cost, ok := middleware.Charged(r.Context(), "per-ip"); cost != 1 || !ok {
			t.Error("the handler cannot see its charge")
		}
	})))
}

func wantFewAllocations(t *testing.T, handler http.Handler) {
	t.Helper()
	for peer, most := range map[string]float64{"192.0.2.1:1234": 1, "[2001:db8::1]:1234": 2} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = peer
		got := testing.AllocsPerRun(1000, func() {
			clear(w.Header())
			handler.ServeHTTP(w, r)
		})
		if got > most || len(w.Header()) != 2 {
			t.Errorf("from %s: %v allocations, want %v at most; the headers are %v", peer, got, most, w.Header())
		}
	}
}
