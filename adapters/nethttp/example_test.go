package nethttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weirkit/weir/adapters/nethttp"
	"github.com/weirkit/weir/middleware"
)

func ExamplePerIP() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})

	handler := nethttp.PerIP(20, time.Minute)(mux)

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Header().Get("RateLimit"))
	// Output: 200 "per-ip";r=19;t=3;a=19;w=3
}

func ExampleMiddlewareWith() {
	guard := middleware.PerIP(1, time.Hour)
	limit := nethttp.MiddlewareWith(guard, &nethttp.Options{
		Skip: func(r *http.Request) bool { return r.URL.Path == "/health" },
		OnRefusal: func(w http.ResponseWriter, _ *http.Request, refusal *middleware.Refusal) {
			http.Error(w, refusal.Detail, refusal.Status)
		},
	})

	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }))
	for _, path := range []string{"/", "/", "/health"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 hello
	// 429 the request is over the limit "per-ip"
	// 200 hello
}
