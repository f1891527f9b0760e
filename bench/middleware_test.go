package bench

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	throttledmem "github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululemem "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	weirecho "github.com/weirkit/weir/adapters/echo"
	"github.com/weirkit/weir/adapters/nethttp"
	"github.com/weirkit/weir/middleware"
	"github.com/weirkit/weir/policy"
)

const (
	middlewarePlenty = 1_000_000_000
	middlewarePeriod = 24 * time.Hour
)

// A middlewareContender limits each client address to a quota, in memory, with
// its library's default headers.
type middlewareContender struct {
	name string
	open func(b *testing.B, quota int) http.Handler
}

func middlewareOnNetHTTP() []middlewareContender {
	ok := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })
	return []middlewareContender{
		{"bare", func(*testing.B, int) http.Handler { return ok }},
		{"weir", func(_ *testing.B, quota int) http.Handler { return nethttp.PerIP(int64(quota), middlewarePeriod)(ok) }},
		{"weir_context", func(b *testing.B, quota int) http.Handler {
			guard, err := middleware.New(nil, middleware.Config{
				Key: middleware.ClientIP(), Rules: []middleware.Rule{{Limit: policy.TokenBucket("per-ip", int64(quota), middlewarePeriod)}},
			})
			if err != nil {
				b.Fatal(err)
			}
			return nethttp.Middleware(guard)(ok)
		}},
		{"go-limiter", func(b *testing.B, quota int) http.Handler {
			st, err := memorystore.New(&memorystore.Config{Tokens: uint64(quota), Interval: middlewarePeriod})
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = st.Close(context.Background()) })
			m, err := httplimit.NewMiddleware(st, httplimit.IPKeyFunc())
			if err != nil {
				b.Fatal(err)
			}
			return m.Handle(ok)
		}},
		{"throttled", func(b *testing.B, quota int) http.Handler {
			st, err := throttledmem.NewCtx(0) // unbounded: like the others, it evicts no live key
			if err != nil {
				b.Fatal(err)
			}
			l, err := throttled.NewGCRARateLimiterCtx(st, throttled.RateQuota{MaxRate: throttled.PerDuration(quota, middlewarePeriod), MaxBurst: quota - 1})
			if err != nil {
				b.Fatal(err)
			}
			return (&throttled.HTTPRateLimiterCtx{RateLimiter: l, VaryBy: &throttled.VaryBy{RemoteAddr: true}}).RateLimit(ok)
		}},
		{"ulule", func(_ *testing.B, quota int) http.Handler {
			return ululehttp.NewMiddleware(ulule.New(ululemem.NewStore(), ulule.Rate{Limit: int64(quota), Period: middlewarePeriod})).Handler(ok)
		}},
		{"httprate", func(_ *testing.B, quota int) http.Handler {
			return httprate.LimitBy(quota, middlewarePeriod, func(r *http.Request) (string, error) {
				host, _, err := net.SplitHostPort(r.RemoteAddr)
				return httprate.CanonicalizeIP(host), err
			})(ok)
		}},
	}
}

func middlewareOnEcho() []middlewareContender {
	with := func(m ...echo.MiddlewareFunc) http.Handler {
		e := echo.New()
		e.Use(m...)
		e.GET("/", func(c echo.Context) error { return c.NoContent(http.StatusOK) })
		return e
	}
	return []middlewareContender{
		{"bare", func(*testing.B, int) http.Handler { return with() }},
		{"weir", func(_ *testing.B, quota int) http.Handler {
			return with(weirecho.PerIP(int64(quota), middlewarePeriod))
		}},
		{"echo", func(_ *testing.B, quota int) http.Handler {
			return with(echomiddleware.RateLimiter(echomiddleware.NewRateLimiterMemoryStoreWithConfig(echomiddleware.RateLimiterMemoryStoreConfig{
				Rate: rate.Limit(float64(quota) / middlewarePeriod.Seconds()), Burst: quota, ExpiresIn: middlewarePeriod,
			})))
		}},
	}
}

// A middlewareSink is a response that costs nothing, so that the middleware is
// all that is timed.
type middlewareSink struct {
	header http.Header
	status int
}

func (w *middlewareSink) Header() http.Header         { return w.header }
func (w *middlewareSink) WriteHeader(status int)      { w.status = status }
func (w *middlewareSink) Write(p []byte) (int, error) { return len(p), nil }

func middlewareRequests(b *testing.B, contenders []middlewareContender, clients, quota, want int) {
	peers := make([]string, clients)
	for i := range peers {
		peers[i] = fmt.Sprintf("10.%d.%d.%d:54321", i>>16, i>>8&255, i&255)
	}
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			handler := c.open(b, quota)
			w, r := &middlewareSink{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/", nil)
			next := 0
			serve := func() {
				clear(w.header)
				r.RemoteAddr = peers[next]
				if next++; next == clients {
					next = 0
				}
				handler.ServeHTTP(w, r)
			}
			for range clients {
				serve()
			}
			b.ReportAllocs()
			for b.Loop() {
				if serve(); w.status != want {
					b.Fatalf("status %d, want %d", w.status, want)
				}
			}
			b.ReportMetric(float64(len(w.header)), "headers")
		})
	}
}

func BenchmarkMiddleware(b *testing.B) {
	middlewareRequests(b, middlewareOnNetHTTP(), 1, middlewarePlenty, http.StatusOK)
}

func BenchmarkMiddleware10kClients(b *testing.B) {
	middlewareRequests(b, middlewareOnNetHTTP(), 10_000, middlewarePlenty, http.StatusOK)
}

func BenchmarkMiddleware10kClientsX10(b *testing.B) {
	middlewareRequests(b, middlewareOnNetHTTP(), 100_000, middlewarePlenty, http.StatusOK)
}

func BenchmarkMiddlewareFlood(b *testing.B) {
	middlewareRequests(b, middlewareOnNetHTTP()[1:], 1, 1, http.StatusTooManyRequests)
}

func BenchmarkMiddlewareEcho(b *testing.B) {
	middlewareRequests(b, middlewareOnEcho(), 1, middlewarePlenty, http.StatusOK)
}
