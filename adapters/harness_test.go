// Package adapters_test holds the three adapters to one behaviour: each test runs
// on net/http, gin and echo.
package adapters_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	"go.uber.org/goleak"

	"github.com/weirkit/weir"
	weirecho "github.com/weirkit/weir/adapters/echo"
	weirgin "github.com/weirkit/weir/adapters/gin"
	"github.com/weirkit/weir/adapters/nethttp"
	"github.com/weirkit/weir/middleware"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	goleak.VerifyTestMain(m)
}

// A call is what a handler gets, on any framework.
type call struct {
	w    http.ResponseWriter
	r    *http.Request
	bind func(any) error // the framework's own way to read the input
}

// A handler returns a status to fail with in the framework's idiom, or 0.
type handler func(call) int

// A router serves "/" and "/accounts/ID" for every method. It takes the caller
// from X-Customer, skips the guards for X-Skip, and answers a refusal itself for
// X-Own-Refusal.
type router func(h handler, guards ...*middleware.Guard) http.Handler

type customerKey struct{}

func skips(r *http.Request) bool { return r.Header.Get("X-Skip") != "" }

func onNetHTTP(h handler, guards ...*middleware.Guard) http.Handler {
	var next http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := h(call{w, r, func(v any) error { return json.NewDecoder(r.Body).Decode(v) }}); status != 0 {
			http.Error(w, "failed", status)
		}
	})
	for i := len(guards) - 1; i >= 0; i-- {
		plain := nethttp.Middleware(guards[i])(next)
		hooked := nethttp.MiddlewareWith(guards[i], &nethttp.Options{Skip: skips, OnRefusal: func(w http.ResponseWriter, _ *http.Request, f *middleware.Refusal) {
			w.WriteHeader(http.StatusTeapot)
			_, _ = io.WriteString(w, f.Detail)
		}})(next)
		next = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { choose(r, plain, hooked).ServeHTTP(w, r) })
	}
	authenticate := func(w http.ResponseWriter, r *http.Request) {
		//nolint:revive,staticcheck // a string key is what all three frameworks have in common
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), "customer", r.Header.Get("X-Customer"))))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", authenticate)
	mux.HandleFunc("/accounts/{id}", authenticate)
	return mux
}

func onGin(h handler, guards ...*middleware.Guard) http.Handler {
	g := gin.New()
	g.Use(func(c *gin.Context) { c.Set("customer", c.GetHeader("X-Customer")) })
	for _, guard := range guards {
		plain := weirgin.Middleware(guard)
		hooked := weirgin.MiddlewareWith(guard, &weirgin.Options{
			Skip:      func(c *gin.Context) bool { return skips(c.Request) },
			OnRefusal: func(c *gin.Context, f *middleware.Refusal) { c.String(http.StatusTeapot, "%s", f.Detail) },
		})
		g.Use(func(c *gin.Context) { choose(c.Request, plain, hooked)(c) })
	}
	serve := func(c *gin.Context) {
		if status := h(call{c.Writer, c.Request, c.ShouldBind}); status != 0 {
			c.AbortWithStatus(status)
		}
	}
	g.Any("/", serve)
	g.Any("/accounts/:id", serve)
	return g
}

func onEcho(h handler, guards ...*middleware.Guard) http.Handler {
	e := echo.New()
	e.Logger.SetOutput(io.Discard)
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Set("customer", c.Request().Header.Get("X-Customer"))
			return next(c)
		}
	})
	for _, guard := range guards {
		plain := weirecho.Middleware(guard)
		hooked := weirecho.MiddlewareWith(guard, &weirecho.Options{
			Skipper: func(c echo.Context) bool { return skips(c.Request()) },
			OnRefusal: func(_ echo.Context, f *middleware.Refusal) error {
				return echo.NewHTTPError(http.StatusTeapot, f.Detail)
			},
		})
		e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error { return choose(c.Request(), plain, hooked)(next)(c) }
		})
	}
	serve := func(c echo.Context) error {
		if status := h(call{c.Response(), c.Request(), c.Bind}); status != 0 {
			return echo.NewHTTPError(status)
		}
		return nil
	}
	e.Any("/", serve)
	e.Any("/accounts/:id", serve)
	return e
}

func choose[T any](r *http.Request, plain, hooked T) T {
	if skips(r) || r.Header.Get("X-Own-Refusal") != "" {
		return hooked
	}
	return plain
}

// A site is a guarded server on one framework.
type site struct {
	*testing.T
	router  router
	store   *switchedStore
	limiter *weir.Limiter
	http    http.Handler
	handled atomic.Int64

	mu        sync.Mutex
	decisions []weir.DecisionEvent
}

// onSockets runs a test on each framework in real time.
func onSockets(t *testing.T, test func(*site)) {
	for name, r := range map[string]router{"nethttp": onNetHTTP, "gin": onGin, "echo": onEcho} {
		t.Run(name, func(t *testing.T) { test(newSite(t, r)) })
	}
}

// onAll runs a test on each framework in virtual time, from midnight UTC.
func onAll(t *testing.T, test func(*site)) {
	onSockets(t, func(s *site) { synctest.Test(s.T, func(t *testing.T) { test(newSite(t, s.router)) }) })
}

func newSite(t *testing.T, r router) *site {
	s := &site{T: t, router: r, store: &switchedStore{Store: memstore.New(nil)}}
	s.limiter = weir.New(s.store, &weir.Options{Observer: weir.ObserverFunc(func(_ context.Context, e weir.Event) {
		if d, ok := e.(weir.DecisionEvent); ok && !d.Peek {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.decisions = append(s.decisions, d)
		}
	})})
	return s
}

func (s *site) lastDecision() weir.DecisionEvent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.decisions[len(s.decisions)-1]
}

// serve mounts h, or else a handler that succeeds, behind a guard for each
// config. The key is the customer unless a config has its own.
func (s *site) serve(h handler, configs ...middleware.Config) {
	s.Helper()
	var guards []*middleware.Guard
	for _, config := range configs {
		if config.Key == (middleware.Key{}) {
			config.Key = middleware.Value("customer")
		}
		guard, err := middleware.New(s.limiter, config)
		if err != nil {
			s.Fatal(err)
		}
		guards = append(guards, guard)
	}
	s.http = s.router(func(c call) int {
		if s.handled.Add(1); h == nil {
			return 0
		}
		return h(c)
	}, guards...)
}

func rules(all ...middleware.Rule) middleware.Config { return middleware.Config{Rules: all} }

func (s *site) used(limit policy.Limit, key string) int64 {
	s.Helper()
	d, err := s.limiter.Peek(context.Background(), limit.Charge(key, 0))
	if err != nil {
		s.Fatal(err)
	}
	return d.Usage(0).Used
}

func (s *site) wantUsed(limit policy.Limit, key string, want int64) {
	s.Helper()
	if got := s.used(limit, key); got != want {
		s.Errorf("%q has used %d of %s; want %d", key, got, limit.Name(), want)
	}
}

// request makes a JSON request from ada. The headers are names and values in
// turn, and replace those defaults.
func request(method, target, body string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header = http.Header{"X-Customer": {"ada"}, "Content-Type": {"application/json"}}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Del(headers[i])
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func (s *site) get(target string, headers ...string) reply {
	return s.do(request(http.MethodGet, target, "", headers...))
}

func (s *site) post(body string, headers ...string) reply {
	return s.do(request(http.MethodPost, "/", body, headers...))
}

func (s *site) do(r *http.Request) reply {
	w := httptest.NewRecorder()
	s.http.ServeHTTP(w, r)
	return reply{s.T, w}
}

type reply struct {
	t *testing.T
	*httptest.ResponseRecorder
}

// want checks the status, and that the body has each text.
func (r reply) want(status int, texts ...string) reply {
	r.t.Helper()
	if r.Code != status {
		r.t.Errorf("status %d, want %d: %.300s", r.Code, status, r.Body)
	}
	for _, text := range texts {
		if !strings.Contains(r.Body.String(), text) {
			r.t.Errorf("the body lacks %q: %.400s", text, r.Body)
		}
	}
	return r
}

func (r reply) wantHeader(name, want string) reply {
	r.t.Helper()
	if got := strings.Join(r.Header().Values(name), "\n"); got != want {
		r.t.Errorf("%s is %q, want %q", name, got, want)
	}
	return r
}

// A switchedStore is a memory store that can be made to fail.
type switchedStore struct {
	store.Store
	down atomic.Bool
}

func (s *switchedStore) Take(ctx context.Context, t *store.Take) error {
	if s.down.Load() {
		return errStoreDown
	}
	return s.Store.Take(ctx, t)
}
