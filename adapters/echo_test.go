package adapters_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/labstack/echo/v4"

	weirecho "github.com/weirkit/weir/adapters/echo"
	"github.com/weirkit/weir/middleware"
)

// byHeader returns the transfers' guard for a router with no authentication.
func (s *site) byHeader() *middleware.Guard {
	s.Helper()
	config := transfers()
	config.Key = middleware.Header("X-Customer")
	guard, err := middleware.New(s.limiter, config)
	if err != nil {
		s.Fatal(err)
	}
	return guard
}

func TestEchoRefundsByTheStatusThatTheClientGets(t *testing.T) {
	errNoFunds := errors.New("no funds")
	s, e := newSite(t, nil), echo.New()
	e.Logger.SetOutput(io.Discard)
	e.HTTPErrorHandler = func(err error, c echo.Context) {
		if errors.Is(err, errNoFunds) {
			err = echo.ErrPaymentRequired
		}
		e.DefaultHTTPErrorHandler(err, c)
	}
	s.http = e
	fail := func(err error) echo.HandlerFunc { return func(echo.Context) error { return err } }
	for name, c := range map[string]struct {
		handler echo.HandlerFunc
		status  int
		used    int64
	}{
		"the user's own error": {fail(errNoFunds), 402, 0},
		"a wrapped error":      {fail(fmt.Errorf("wrapped: %w", echo.ErrBadRequest)), 500, 1},
		"an internal error":    {fail(echo.NewHTTPError(400).WithInternal(echo.ErrBadGateway)), 502, 1},
		"a written failure":    {func(c echo.Context) error { return c.JSON(422, "no") }, 422, 0},
		"a failure after a success": {func(c echo.Context) error {
			_ = c.JSON(http.StatusOK, "paid")
			return c.JSON(http.StatusConflict, "no receipt")
		}, 200, 1},
		"a success after a failure": {func(c echo.Context) error {
			_ = c.JSON(http.StatusConflict, "no")
			return c.JSON(http.StatusOK, "paid")
		}, 409, 0},
		"a status that is never written": {func(c echo.Context) error {
			c.Response().Status = http.StatusConflict
			return nil
		}, 200, 1},
	} {
		e.POST("/", c.handler, weirecho.Middleware(s.byHeader()))
		s.post(ten, "X-Customer", name).want(c.status)
		s.wantUsed(daily, name, c.used)
	}
}
