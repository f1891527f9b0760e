package adapters_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weirkit/weir/middleware"
)

func TestTheLimiterAndTheHandlerReadOneAmount(t *testing.T) {
	requests := func() []*http.Request {
		const plain = `{"amount":12.5}`
		chunked := request("POST", "/", plain)
		chunked.ContentLength, chunked.Body = -1, io.NopCloser(iotest.OneByteReader(chunked.Body))
		return []*http.Request{
			chunked,
			request("POST", "/", `{"amount":"12.50"}`),
			request("PUT", "/?note=1", `{"amount":12.500}`),
			request("PATCH", "/", `{"amount":1.25E1}`),
			request("POST", "/", "\r\n{ \"to\" : \"TR\\\"}\",\t\"amount\"\n:\n12.5 , \"z\":[] }\n"),
			request("POST", "/", `{"fee":{"amount":900},"list":[{"amount":900}],"note":"\"amount\":900","amount":12.5}`),
			request("POST", "/", `{"\u0061mount":12.5,"to":1,"to":2}`),
			request("POST", "/", plain, "Content-Type", "application/json; charset=utf-8"),
			request("POST", "/", plain, "Content-Type", `application/json ;charset="UTF-8"`),
			request("POST", "/", plain, "Content-Encoding", "identity"),
			request("POST", "/", plain+strings.Repeat(" ", 1<<20-len(plain))),
		}
	}
	onAll(t, func(s *site) {
		s.serve(func(c call) int {
			var in struct {
				Amount json.Number `json:"amount" form:"amount" query:"amount"`
			}
			err := c.bind(&in)
			charged, ok := middleware.Charged(c.r.Context(), "monthly")
			if bound, _ := new(big.Rat).SetString(in.Amount.String()); err != nil || !ok || charged != 1250 || bound.Cmp(big.NewRat(charged, 100)) != 0 {
				s.Errorf("the handler read %q (%v), and %d was charged", in.Amount, err, charged)
			}
			return 0
		}, rules(middleware.Rule{Limit: monthly, Cost: amount}))
		for _, r := range requests() {
			s.do(r).want(200)
		}
		s.wantUsed(monthly, "ada", 1250*int64(len(requests())))
	})
}

func TestADoubtfulAmountIsRefusedAndNothingCharged(t *testing.T) {
	const one = `{"amount":1}`
	cases := []struct {
		method, target, body string
		headers              []string
		status               int
		cause                string
	}{
		{body: `{"amount":-1}`, status: 400, cause: "is negative"},
		{body: `{"amount":"-0.01"}`, status: 400, cause: "is negative"},
		{body: `{"to":"TR"}`, status: 400, cause: "is missing"},
		{body: `[{"amount":1}]`, status: 400, cause: "in a JSON object"},
		{body: ``, status: 400, cause: "body is empty"},
		{body: `{"amount":null}`, status: 400, cause: "must be a number"},
		{body: `{"amount":[1]}`, status: 400, cause: "must be a number"},
		{body: `{"amount":0.001}`, status: 400, cause: "fraction of a minor unit"},
		{body: `{"amount":"1.234,56"}`, status: 400, cause: "plain decimal number"},
		{body: `{"amount":"1e3"}`, status: 400, cause: "plain decimal number"},
		{body: `{"amount":""}`, status: 400, cause: "plain decimal number"},
		{body: `{"amount":1,"amount":900}`, status: 400, cause: "more than once"},
		{body: `{"amount":900,"amount":null}`, status: 400, cause: "more than once"},
		{body: `{"amount":1,"amoun\u0074":900}`, status: 400, cause: "more than once"},
		{body: `{"amount":1,"AMOUNT":900}`, status: 400, cause: "letter case"},
		{body: `{"Amount":900}`, status: 400, cause: "letter case"},
		{body: one + `{"amount":900}`, status: 400, cause: "trailing data"},
		{body: `{"amount":1`, status: 400, cause: "ends too soon"},
		{body: `{"amount":1,}`, status: 400, cause: "not valid JSON at byte 13"},
		{body: strings.Repeat("[", 1<<19), status: 400, cause: "not valid JSON"},
		{body: `{"amount":1000.01}`, status: 422, cause: "a cost of 1000.01 can never fit"},
		{body: `{"amount":1e400}`, status: 422, cause: "more than 10^15"},
		{body: one + strings.Repeat(" ", 1<<20+1-len(one)), status: 413, cause: "1048576 bytes"},
		{method: "GET", target: "/?amount=900", body: one, status: 400, cause: "POST, PUT or PATCH"},
		{method: "DELETE", target: "/?amount=900", body: one, status: 400, cause: "POST, PUT or PATCH"},
		{target: "/?Amount=900", body: one, status: 400, cause: "not in the query"},
		{body: one, headers: []string{"Content-Type", ""}, status: 415, cause: "Content-Type"},
		{body: one, headers: []string{"Content-Type", "text/plain"}, status: 415, cause: "Content-Type"},
		{body: one, headers: []string{"Content-Type", "application/JSON"}, status: 415, cause: "Content-Type"},
		{body: one, headers: []string{"Content-Type", "application/vnd.api+json"}, status: 415, cause: "Content-Type"},
		{body: one, headers: []string{"Content-Type", "application/json\t;a=b"}, status: 415, cause: "Content-Type"},
		{body: one, headers: []string{"Content-Type", "application/json;charset=utf-16"}, status: 415, cause: "UTF-8"},
		{body: one, headers: []string{"Content-Type", "application/json", "Content-Type", "text/xml"}, status: 415, cause: "Content-Type"},
		{body: one, headers: []string{"Content-Encoding", "gzip"}, status: 415, cause: "Content-Encoding"},
	}
	onAll(t, func(s *site) {
		s.serve(nil, rules(middleware.Rule{Limit: daily}, middleware.Rule{Limit: monthly, Cost: amount}))
		for _, c := range cases {
			r := request(cmp.Or(c.method, "POST"), cmp.Or(c.target, "/"), c.body, c.headers...)
			s.do(r).want(c.status, c.cause).wantHeader("Retry-After", "").wantHeader("Content-Type", "application/problem+json")
		}
		s.wantUsed(daily, "ada", 0)
		s.wantUsed(monthly, "ada", 0)
		if n := s.handled.Load(); n != 0 {
			s.Errorf("%d requests were handled", n)
		}
	})
}

func TestANestedAmountIsCheckedAtEveryLevel(t *testing.T) {
	onAll(t, func(s *site) {
		s.serve(nil, rules(middleware.Rule{Limit: monthly, Cost: middleware.JSONAmount("order.sum", 3)}))
		s.post(`{"sum":900,"order":{"sum":"1.005"}}`).want(200)
		s.post(`{"order":{"sum":1},"order":{"sum":9}}`).want(400, `\"order\" appears more than once`)
		s.post(`{"order":{"sum":1},"Order":{"sum":9}}`).want(400, "letter case")
		s.post(`{"order":{"sum":1,"ſum":9}}`).want(400, `\"order.sum\" appears in another letter case`)
		s.post(`{"order":7}`).want(400, "is missing")
		s.wantUsed(monthly, "ada", 1005)
	})
}

// endless is a body of spaces that counts what is read of it.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	e.read += len(p)
	return len(p), nil
}

func TestABodyIsReadNoFurtherThanMaxBody(t *testing.T) {
	readAll := middleware.CostFunc(func(r *middleware.Request) (int64, error) { return io.Copy(io.Discard, r.Body) })
	onAll(t, func(s *site) {
		for _, cost := range []middleware.Cost{amount, readAll} {
			s.serve(nil, middleware.Config{Rules: []middleware.Rule{{Limit: monthly, Cost: cost}}, MaxBody: 5000})
			r, body := request("POST", "/", ""), new(endless)
			r.ContentLength, r.Body = -1, io.NopCloser(body)
			if s.do(r).want(413, "5000 bytes"); body.read != 5001 {
				s.Errorf("%d bytes were read", body.read)
			}
			r.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
			s.do(r).want(400, "could not be read")
		}
		s.post(strings.Repeat("x", 5000)).want(200)
		s.wantUsed(monthly, "ada", 5000)
	})
}

func echoBody(c call) int {
	if _, err := io.Copy(c.w, c.r.Body); err != nil {
		_, _ = io.WriteString(c.w, " then "+err.Error())
	}
	return 0
}

func TestEachFunctionAndTheHandlerGetTheWholeBody(t *testing.T) {
	onAll(t, func(s *site) {
		costs := 0
		size := middleware.CostFunc(func(r *middleware.Request) (int64, error) {
			costs++
			defer r.Body.Close()
			return io.Copy(io.Discard, r.Body)
		})
		prefix := middleware.KeyFunc(func(r *middleware.Request) (string, error) {
			start, err := io.ReadAll(io.LimitReader(r.Body, 3))
			return string(start), err
		})
		s.serve(echoBody, rules(middleware.Rule{Limit: daily, Key: prefix}), rules(
			middleware.Rule{Limit: monthly, Key: prefix, Cost: size}, middleware.Rule{Limit: monthly, Cost: size}))
		body := "bob" + strings.Repeat("0123456789", 2000)
		if got := s.post(body).want(200).Body.String(); got != body || costs != 1 {
			s.Errorf("the handler got %d of %d bytes, and the cost was read %d times", len(got), len(body), costs)
		}
		s.wantUsed(daily, "bob", 1)
		s.wantUsed(monthly, "bob", int64(len(body)))
		s.wantUsed(monthly, "ada", int64(len(body)))
	})
}

func TestACostFuncCannotGiveBack(t *testing.T) {
	onAll(t, func(s *site) {
		var cost int64
		var err error
		s.serve(nil, rules(middleware.Rule{Limit: monthly, Cost: middleware.CostFunc(func(*middleware.Request) (int64, error) { return cost, err })}))
		for c, status := range map[int64]int{0: 200, 7: 200, -1: 400, 1e15: 422, 1e18: 422} {
			cost = c
			s.get("/").want(status)
		}
		cost, err = 1, errors.New("no rows")
		s.get("/").want(400, "cost could not be read")
		s.wantUsed(monthly, "ada", 7)
	})
}
