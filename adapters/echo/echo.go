// Package weirecho mounts a [middleware.Guard] on echo.
package weirecho

import (
	"cmp"
	"net/http"
	"net/url"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/weirkit/weir/adapters/internal/status"
	"github.com/weirkit/weir/middleware"
)

// Options configure [MiddlewareWith]. A nil *Options means the defaults.
type Options struct {
	// Skipper lets a request past the guard, uncounted. The default skips none.
	Skipper func(echo.Context) bool

	// OnRefusal answers a request that the guard refused, or returns an error for
	// echo's HTTPErrorHandler to answer. The quota headers and Retry-After are
	// already set. The default is [middleware.Refusal.ServeHTTP].
	OnRefusal func(echo.Context, *middleware.Refusal) error
}

// PerIP allows each client address quota requests per period, counted in this
// process. Behind a proxy every client has the proxy's address: use
// [middleware.ClientIP] there. See [middleware.PerIP].
func PerIP(quota int64, per time.Duration) echo.MiddlewareFunc {
	return Middleware(middleware.PerIP(quota, per))
}

// Middleware runs a handler only for the requests that guard admits. Put it
// after authentication, so that the guard can see who is calling. Handlers find
// the decision in c.Request().Context().
func Middleware(guard *middleware.Guard) echo.MiddlewareFunc { return MiddlewareWith(guard, nil) }

// MiddlewareWith is [Middleware] with options.
func MiddlewareWith(guard *middleware.Guard, opts *Options) echo.MiddlewareFunc {
	var o Options
	if opts != nil {
		o = *opts
	}
	if o.OnRefusal == nil {
		o.OnRefusal = func(c echo.Context, refusal *middleware.Refusal) error {
			refusal.ServeHTTP(c.Response(), c.Request())
			return nil
		}
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if o.Skipper != nil && o.Skipper(c) {
				return next(c)
			}
			admission, refusal := guard.Admit(c.Response().Header(), c.Request(), framework{c})
			if refusal != nil {
				return o.OnRefusal(c, refusal)
			}
			defer admission.Release()
			c.SetRequest(admission.Request())
			if !admission.NeedsStatus() {
				return next(c)
			}
			return serveAndReport(c, next, admission)
		}
	}
}

// serveAndReport does not go by echo's Response.Status, which c.JSON overwrites
// even after another status has been sent, and which misses a flush.
func serveAndReport(c echo.Context, next echo.HandlerFunc, admission *middleware.Admission) error {
	response := c.Response()
	watched := &status.Writer{ResponseWriter: response.Writer}
	response.Writer = watched
	err := next(c)
	if sent := watched.Sent(); sent != 0 || err == nil {
		admission.Report(cmp.Or(sent, http.StatusOK))
	} else {
		// An error has no status until the HTTPErrorHandler, which may be the user's
		// own, writes one.
		response.Before(func() { admission.Report(response.Status) })
	}
	return err
}

type framework struct{ c echo.Context }

// Param unescapes what echo cut from the raw path. Otherwise "%31" and "1" would
// be two keys.
func (f framework) Param(name string) string {
	value := f.c.Param(name)
	if f.c.Request().URL.RawPath != "" {
		if unescaped, err := url.PathUnescape(value); err == nil {
			return unescaped
		}
	}
	return value
}

func (f framework) Value(key any) any {
	if name, ok := key.(string); ok {
		return f.c.Get(name)
	}
	return nil
}
