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

func TestAnAdmissionTakesThreeAllocationsAtMost(t *testing.T) {
	handler := nethttp.PerIP(1e9, time.Second)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if cost, ok := middleware.Charged(r.Context(), "per-ip"); cost != 1 || !ok {
			t.Error("the handler cannot see its charge")
		}
	}))
	for peer, most := range map[string]float64{"192.0.2.1:1234": 2, "[2001:db8::1]:1234": 3} {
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
