package adapters_test

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir/middleware"
)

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

		s.serve(failAsAsked, transfers())
		s.post(ten, "Idempotency-Key", "refunded", "X-Fail", "400").want(400)
		s.post(`{"amount":20}`, "Idempotency-Key", "refunded").want(200)
		s.wantUsed(monthly, "ada", 30_00)
	})
}

// Two handlers deduplicate apart, so one charge must not pay for both.
func TestAnIdempotencyKeyIsBoundToThePathThatWasSent(t *testing.T) {
	onAll(t, func(s *site) {
		s.serve(nil, transfers())
		mux := http.NewServeMux()
		mux.Handle("/eft/", http.StripPrefix("/eft", s.http))
		mux.Handle("/instant/", http.StripPrefix("/instant", s.http))
		s.http = mux
		s.do(request("POST", "/eft/", ten, "Idempotency-Key", "k")).want(200)
		s.do(request("POST", "http://replica.test/eft/", ten, "Idempotency-Key", "k")).want(200)
		s.do(request("POST", "/instant/", ten, "Idempotency-Key", "k")).want(422, "different request")
		s.wantUsed(monthly, "ada", 10_00)
	})
}

func TestAKeptAttemptDoesNotRefundOneThatSucceeded(t *testing.T) {
	onAll(t, func(s *site) {
		config := transfers()
		config.Rules[0].NoRefund = true
		s.serve(failAsAsked, config)
		s.post(ten, "Idempotency-Key", "paid").want(200)
		s.post(ten, "Idempotency-Key", "paid", "X-Fail", "409").want(409)
		s.wantUsed(monthly, "ada", 10_00)
		s.post(ten, "Idempotency-Key", "late", "X-Fail", "409").want(409)
		s.wantUsed(monthly, "ada", 10_00)
		s.post(ten, "Idempotency-Key", "late").want(200)
		s.wantUsed(monthly, "ada", 20_00)
		s.wantUsed(daily, "ada", 3)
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
