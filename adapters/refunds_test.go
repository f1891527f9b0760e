package adapters_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"

	weirecho "github.com/weirkit/weir/adapters/echo"
	"github.com/weirkit/weir/middleware"
)

const ten = `{"amount":10}`

func transfers() middleware.Config {
	return middleware.Config{
		Rules:          []middleware.Rule{{Limit: daily}, {Limit: monthly, Cost: amount}},
		RefundIf:       middleware.ClientError,
		IdempotencyKey: middleware.Header("Idempotency-Key"),
	}
}

// failAsAsked fails with the status in X-Fail, if there is one.
func failAsAsked(c call) int {
	status, _ := strconv.Atoi(c.r.Header.Get("X-Fail"))
	return status
}

func (s *site) wantPanic(r *http.Request) {
	s.Helper()
	defer func() {
		if recover() == nil {
			s.Error("the handler's panic was swallowed")
		}
	}()
	s.do(r)
}

func TestOnlyADefiniteFailureIsRefunded(t *testing.T) {
	onAll(t, func(s *site) {
		s.serve(failAsAsked, transfers())
		for status, used := range map[int]int64{200: 1, 302: 1, 400: 0, 422: 0, 408: 1, 499: 1, 500: 1, 504: 1} {
			customer := strconv.Itoa(status)
			s.post(ten, "X-Fail", customer, "X-Customer", customer).want(status)
			s.wantUsed(daily, customer, used)
			s.wantUsed(monthly, customer, used*10_00)
		}
		s.serve(failAsAsked, rules(middleware.Rule{Limit: daily}))
		s.post(ten, "X-Fail", "422").want(422)
		s.wantUsed(daily, "ada", 1)
	})
}

func TestTheStatusThatWasSentDecidesTheRefund(t *testing.T) {
	onAll(t, func(s *site) {
		for customer, begin := range map[string]func(http.ResponseWriter){
			"written": func(w http.ResponseWriter) { _, _ = io.WriteString(w, "done") },
			"copied":  func(w http.ResponseWriter) { _, _ = io.Copy(w, io.LimitReader(strings.NewReader("done"), 4)) },
			"flushed": func(w http.ResponseWriter) { w.WriteHeader(http.StatusOK); w.(http.Flusher).Flush() },
		} {
			s.serve(func(c call) int { begin(c.w); return 422 }, transfers())
			s.post(ten, "X-Customer", customer).want(200)
			s.wantUsed(daily, customer, 1)
		}
	})
}

func TestARuleCanKeepItsCharge(t *testing.T) {
	onAll(t, func(s *site) {
		config := transfers()
		config.Rules = []middleware.Rule{
			{Limit: daily, Key: middleware.Constant("unused"), When: func(*middleware.Request) bool { return false }},
			{Limit: daily, NoRefund: true}, {Limit: monthly, Cost: amount},
		}
		s.serve(failAsAsked, config)
		s.post(ten, "X-Fail", "422").want(422)
		s.wantUsed(daily, "ada", 1)
		s.wantUsed(monthly, "ada", 0)
	})
}

func TestAPanicIsNeverRefunded(t *testing.T) {
	onAll(t, func(s *site) {
		config := transfers()
		config.RefundIf = func(int) bool { return true }
		s.serve(func(c call) int { c.w.WriteHeader(http.StatusBadRequest); panic("lost the ledger") }, config)
		s.wantPanic(request("POST", "/", ten))
		s.wantUsed(monthly, "ada", 10_00)
	})
}

func TestAClientThatHungUpIsStillRefunded(t *testing.T) {
	onAll(t, func(s *site) {
		ctx, hangUp := context.WithCancel(s.Context())
		s.serve(func(c call) int { hangUp(); <-c.r.Context().Done(); return 422 }, transfers())
		s.do(request("POST", "/", ten).WithContext(ctx)).want(422)
		s.wantUsed(monthly, "ada", 0)
	})
}

func TestEchoRefundsByTheStatusThatAnErrorBecomes(t *testing.T) {
	errNoFunds := errors.New("no funds")
	s := newSite(t, nil)
	config := transfers()
	config.Key = middleware.Header("X-Customer")
	guard, err := middleware.New(s.limiter, config)
	if err != nil {
		t.Fatal(err)
	}
	e := echo.New()
	e.HTTPErrorHandler = func(err error, c echo.Context) {
		if errors.Is(err, errNoFunds) {
			err = echo.ErrPaymentRequired
		}
		e.DefaultHTTPErrorHandler(err, c)
	}
	s.http = e
	for _, c := range []struct {
		err    error
		status int
		used   int64
	}{
		{errNoFunds, 402, 0},
		{fmt.Errorf("wrapped: %w", echo.ErrBadRequest), 500, 1},
		{echo.NewHTTPError(400).WithInternal(echo.ErrBadGateway), 502, 1},
	} {
		e.POST("/", func(echo.Context) error { return c.err }, weirecho.Middleware(guard))
		s.post(ten, "X-Customer", c.err.Error()).want(c.status)
		s.wantUsed(daily, c.err.Error(), c.used)
	}
}

func TestRetriesShareOneCharge(t *testing.T) {
	onAll(t, func(s *site) {
		replays := 0
		outer := middleware.Config{Rules: []middleware.Rule{{Limit: daily, Key: middleware.ClientIP()}}, IdempotencyKey: middleware.Header("Idempotency-Key")}
		s.serve(func(c call) int {
			if d, _ := middleware.Decision(c.r.Context()); d.Replayed {
				replays++
			}
			return echoBody(c)
		}, outer, transfers())
		for range 8 {
			s.post(ten, "Idempotency-Key", "k").want(200, ten)
		}
		s.wantUsed(monthly, "ada", 10_00)
		s.wantUsed(daily, "192.0.2.1", 1)
		if replays != 7 {
			s.Errorf("the handler saw %d replays, want 7", replays)
		}
		s.post(`{"amount":20}`, "Idempotency-Key", "k", "X-Customer", "bob").want(200)
		s.post(ten).want(200)
		s.post(ten).want(200)
		s.wantUsed(monthly, "ada", 30_00)
	})
}

func TestAnIdempotencyKeyIsBoundToItsRequest(t *testing.T) {
	onAll(t, func(s *site) {
		s.serve(nil, transfers())
		s.post(ten, "Idempotency-Key", secret).want(200)
		for _, other := range [][3]string{
			{"POST", "/", `{"amount":900}`}, {"POST", "/", `{"amount":10,"to":"eve"}`},
			{"PUT", "/", ten}, {"POST", "/accounts/1", ten}, {"POST", "/?to=eve", ten},
		} {
			s.do(request(other[0], other[1], other[2], "Idempotency-Key", secret)).
				want(422, "the Idempotency-Key header was already used for a different request").wantHeader("Retry-After", "")
		}
		s.post(ten, "Idempotency-Key", strings.Repeat("k", 4097)).want(400, "the most is 4096")
		s.wantUsed(monthly, "ada", 10_00)
	})
}

func TestAnIdempotencyKeyIsForgottenAfterItsLife(t *testing.T) {
	onAll(t, func(s *site) {
		for customer, life := range map[string]time.Duration{"default": 0, "short": time.Hour} {
			config := transfers()
			config.Rules, config.IdempotencyLife = config.Rules[1:], life
			s.serve(nil, config)
			s.post(ten, "Idempotency-Key", "k", "X-Customer", customer).want(200)
			time.Sleep(cmp.Or(life, 24*time.Hour) - time.Second)
			s.post(ten, "Idempotency-Key", "k", "X-Customer", customer).want(200)
			s.wantUsed(monthly, customer, 10_00)
			time.Sleep(2 * time.Second)
			s.post(ten, "Idempotency-Key", "k", "X-Customer", customer).want(200)
			s.wantUsed(monthly, customer, 20_00)
		}
	})
}

func TestAFailedAttemptDoesNotRefundOneThatSucceeds(t *testing.T) {
	onAll(t, func(s *site) {
		s.serve(func(c call) int {
			if c.r.Header.Get("X-Slow") != "" {
				time.Sleep(time.Second)
			}
			return failAsAsked(c)
		}, transfers())
		for customer, statuses := range map[string][2]int{"first": {409, 200}, "second": {200, 409}, "neither": {409, 409}} {
			attempt := func(i int, slow string) {
				s.post(ten, "Idempotency-Key", "k", "X-Customer", customer, "X-Slow", slow, "X-Fail", strconv.Itoa(statuses[i])).want(statuses[i])
			}
			go attempt(0, "yes")
			synctest.Wait()
			attempt(1, "")
			time.Sleep(2 * time.Second)
		}
		s.wantUsed(monthly, "first", 10_00)
		s.wantUsed(monthly, "second", 10_00)
		s.wantUsed(monthly, "neither", 0)
	})
}
