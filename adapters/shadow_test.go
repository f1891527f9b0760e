package adapters_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weirkit/weir/middleware"
	"github.com/weirkit/weir/policy"
)

func TestAShadowReportsWhatItWouldRefuse(t *testing.T) {
	onAll(t, func(s *site) {
		trial := daily.WithQuota(1).Shadow()
		config := transfers()
		config.Rules, config.Headers = []middleware.Rule{{Limit: trial}, {Limit: daily.WithQuota(2)}}, middleware.HeadersBoth
		s.serve(failAsAsked, config)
		s.get("/", "X-Fail", "422").want(422)
		s.wantUsed(trial, "ada", 0)
		s.get("/").want(200).wantHeader("RateLimit", `"daily";r=1;t=86400;a=1;w=86400`).wantHeader("X-RateLimit-Remaining", "1")
		s.get("/").want(200).wantHeader("RateLimit-Policy", `"daily";q=2;w=86400`)
		if u := s.lastDecision().Decision.Usage(0); !u.Refused {
			s.Errorf("the observer was told %+v", u)
		}
		s.get("/").want(429, `"limits":[{"name":"daily","quota":2,"remaining":0}]`)

		roomy := monthly.Shadow()
		s.serve(nil, rules(middleware.Rule{Limit: roomy}, middleware.Rule{Limit: daily.WithQuota(2)}))
		s.get("/").want(429)
		s.wantUsed(roomy, "ada", 0)
	})
}

func TestAShadowThatCannotBeReadChangesNothing(t *testing.T) {
	trial := monthly.Shadow()
	readAll := middleware.CostFunc(func(r *middleware.Request) (int64, error) {
		defer r.Body.Close()
		return io.Copy(io.Discard, r.Body)
	})
	large := `{"amount":1,"pad":"` + strings.Repeat("x", 2<<20) + `"}`
	cases := map[string]struct {
		rule middleware.Rule
		body string
	}{
		"no key":          {middleware.Rule{Limit: trial, Key: middleware.Header("X-Api-Key")}, ten},
		"no amount":       {middleware.Rule{Limit: trial, Cost: amount}, "not JSON"},
		"too much":        {middleware.Rule{Limit: trial, Cost: amount}, `{"amount":5000}`},
		"a large body":    {middleware.Rule{Limit: trial, Cost: amount}, large},
		"a greedy cost":   {middleware.Rule{Limit: trial, Cost: readAll}, large},
		"a cost panics":   {middleware.Rule{Limit: trial, Cost: middleware.CostFunc(func(*middleware.Request) (int64, error) { panic("cost") })}, ten},
		"When panics":     {middleware.Rule{Limit: trial, When: func(*middleware.Request) bool { panic("when") }}, ten},
		"an invalid tier": {middleware.Rule{Limit: trial, LimitFunc: func(*middleware.Request) policy.Limit { return monthly.WithQuota(-1) }}, ten},
		"a chosen shadow": {middleware.Rule{LimitFunc: func(*middleware.Request) policy.Limit { return trial }, Cost: amount}, "{}"},
	}
	onAll(t, func(s *site) {
		for name, c := range cases {
			for _, others := range [][]middleware.Rule{nil, {{Limit: daily}}} {
				s.serve(echoBody, rules(append([]middleware.Rule{c.rule}, others...)...))
				r := request("POST", "/", c.body, "X-Customer", name)
				r.ContentLength = -1
				got := s.do(r).want(200)
				if got.Body.String() != c.body || strings.Contains(fmt.Sprint(got.Header()), "monthly") {
					s.Errorf("%s: the handler got %d of %d bytes, with the headers %v", name, got.Body.Len(), len(c.body), got.Header())
				}
				if s.lastDecision().Decision.Usage(0).Err == nil {
					s.Errorf("%s: the observer was not told", name)
				}
			}
			s.wantUsed(daily, name, 1)
			s.wantUsed(trial, name, 0)
		}
	})
}

func TestAShadowDoesNotExcuseAnEnforcedRule(t *testing.T) {
	onAll(t, func(s *site) {
		s.serve(nil, rules(middleware.Rule{Limit: monthly.Shadow(), Cost: amount}, middleware.Rule{Limit: monthly, Cost: amount}))
		s.post(`{"amount":-1}`).want(400, "negative")
		s.post(ten, "X-Customer", "").want(400, "missing")
		s.post(ten).want(200)
		s.wantUsed(monthly, "ada", 10_00)
		s.wantUsed(monthly.Shadow(), "ada", 10_00)
	})
}

func TestAGuardOfShadowsNeverHoldsOrFails(t *testing.T) {
	onAll(t, func(s *site) {
		config := transfers()
		config.Rules = []middleware.Rule{
			{Limit: pace.Shadow(), Queue: &middleware.Queue{}}, {Limit: monthly.Shadow(), Cost: amount}, {Limit: slots.Shadow()},
		}
		s.serve(echoBody, config)
		c := s.crowd()
		c.sendEach("a", "b")
		c.want("a 200 0s", "b 200 0s")
		s.wantUsed(slots.Shadow(), "ada", 0)

		s.post(ten, "Idempotency-Key", "k").want(200)
		s.post(`{"amount":20}`, "Idempotency-Key", "k").want(200)
		s.post(ten, "Idempotency-Key", strings.Repeat("k", 5000)).want(200, ten)

		broken := request("POST", "/", "")
		broken.ContentLength, broken.Body = -1, io.NopCloser(io.MultiReader(strings.NewReader("start"), iotest.ErrReader(io.ErrUnexpectedEOF)))
		s.do(broken).want(200, "start then unexpected EOF")

		s.store.down.Store(true)
		s.post(ten).want(200, ten).wantHeader("RateLimit-Policy", "")
	})
}

func TestAShadowThatParsesTheFormLeavesItToTheHandler(t *testing.T) {
	onAll(t, func(s *site) {
		user := middleware.KeyFunc(func(r *middleware.Request) (string, error) { return r.FormValue("user"), nil })
		s.serve(func(c call) int { fmt.Fprint(c.w, "hello ", c.r.FormValue("user")); return 0 },
			middleware.Config{Rules: []middleware.Rule{{Limit: daily.Shadow(), Key: user}}, MaxBody: 10})
		s.post("pad=0123456789&user=bob", "Content-Type", "application/x-www-form-urlencoded").want(200, "hello bob")
	})
}
