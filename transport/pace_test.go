//nolint:bodyclose // the responses are made in memory, and hold nothing
package transport_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/transport"
)

// wantLimited returns the time to come back at.
func wantLimited(t *testing.T, err error, limit string) time.Time {
	t.Helper()
	limited, ok := errors.AsType[*weir.LimitedError](err)
	if !ok || limited.Limit != limit {
		t.Fatalf("got %v; want to be limited by %q", err, limit)
	}
	return limited.RetryAt
}

func ruled(up http.RoundTripper, rules ...transport.Rule) *transport.Transport {
	return transport.New(up, &transport.Options{Rules: rules})
}

func slowly(d time.Duration) *upstream {
	return newUpstream(func(int, *http.Request) *http.Response {
		time.Sleep(d)
		return reply(200, "")
	})
}

func TestBatchesLeaveTogetherStartToStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := slowly(700 * ms)
		crowd(t, 7, "/", ruled(up, transport.Batch(3, sec)))
		up.wantTimes(t, 0, 0, 0, sec, sec, sec, 2*sec)
	})
}

func TestInFlightCapIsSeparateFromSpacing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := slowly(300 * ms)
		crowd(t, 6, "/", ruled(up, transport.Batch(4, sec), transport.Rule{Limit: policy.Concurrency("open", 2)}))
		up.wantTimes(t, 0, 0, 300*ms, 300*ms, sec, sec)
	})
}

func TestRedirectHopsArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := once(302, "Location", "/moved")
		resp, err := (&http.Client{Transport: ruled(up, transport.Batch(1, sec), transport.Rule{Limit: policy.Concurrency("open", 1)})}).Get(api)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		up.wantTimes(t, 0, sec)
	})
}

func TestPlaceIsHeldUntilTheBodyIsDoneWith(t *testing.T) {
	for name, finish := range map[string]func(*http.Response, context.CancelFunc){
		"closed":       func(resp *http.Response, _ context.CancelFunc) { resp.Body.Close(); resp.Body.Close() },
		"read":         func(resp *http.Response, _ context.CancelFunc) { _, _ = io.ReadAll(resp.Body) },
		"context ends": func(_ *http.Response, cancel context.CancelFunc) { cancel() },
	} {
		for _, status := range []int{200, 403} {
			bubble(t, name+strconv.Itoa(status), func(t *testing.T) {
				up := once(status)
				rt := ruled(up, transport.Rule{Limit: policy.Concurrency("open", 1)})
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				resp, err := rt.RoundTrip(newRequest(ctx, "GET", api, ""))
				if err != nil {
					t.Fatal(err)
				}
				time.AfterFunc(5*time.Minute, func() { finish(resp, cancel) })
				fetch(t, rt, "/").want(t, 200)
				up.wantTimes(t, 0, 5*time.Minute)
			})
		}
	}
}

func TestFailedAttemptsFreeTheirPlaces(t *testing.T) {
	for name, up := range map[string]*upstream{"5xx": always(500), "error": broken(io.EOF)} {
		bubble(t, name, func(t *testing.T) {
			up.start = time.Now()
			fetch(t, transport.New(up, &transport.Options{Backoff: steady(sec, 2), Rules: []transport.Rule{{Limit: policy.Concurrency("open", 1)}}}), "/")
			up.wantTimes(t, 0, sec, 2*sec)
		})
	}
}

func TestDeclaredPaceWaitsUnlessCapped(t *testing.T) {
	hourly := []transport.Rule{{Limit: policy.SlidingLog("hourly", 1, time.Hour)}}
	bubble(t, "no cap", func(t *testing.T) {
		up := always(200)
		crowd(t, 2, "/", ruled(up, hourly...))
		up.wantTimes(t, 0, time.Hour+sec)
	})
	for name, c := range map[string]struct{ maxWait, timeout time.Duration }{"MaxWait": {time.Minute, 9 * time.Hour}, "deadline": {0, time.Minute}} {
		bubble(t, name, func(t *testing.T) {
			up := always(200)
			rt := transport.New(up, &transport.Options{Rules: hourly, MaxWait: c.maxWait})
			fetch(t, rt, "/").want(t, 200)
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			req, body := newRequest(ctx, "POST", api, ""), &spyBody{}
			req.Body = body
			err := do(rt, req).err
			if wantLimited(t, err, "hourly").Sub(up.start) != time.Hour+sec || time.Since(up.start) > 0 || !body.closed || errors.Is(err, context.DeadlineExceeded) != (name == "deadline") {
				t.Errorf("got %v after %v, body closed %v", err, time.Since(up.start), body.closed)
			}
		})
	}
}

func TestRequestsGatheredByAPauseLeaveAtTheDeclaredPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := newUpstream(func(n int, _ *http.Request) *http.Response {
			if time.Sleep(10 * ms); n == 1 {
				return reply(429, "", "Retry-After", "20")
			}
			return reply(200, "")
		})
		crowd(t, 4, "/", transport.New(up, &transport.Options{Backoff: steady(sec, 1), Rules: []transport.Rule{transport.Batch(1, sec)}}))
		up.wantTimes(t, 0, sec, 21010*ms, 22010*ms, 23010*ms)
	})
}

func TestLongWindowReturnsItsQuotaOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := always(200)
		time.Sleep(23 * time.Hour)
		crowd(t, 2, "/", ruled(up, transport.Rule{Limit: policy.FixedWindow("daily", 1, policy.Calendar(policy.Day, time.UTC))}))
		up.wantTimes(t, 23*time.Hour, 24*time.Hour)
	})
}

func TestSixteenRulesFit(t *testing.T) {
	var rules []transport.Rule
	for i := range 16 {
		rules = append(rules, transport.Rule{Limit: policy.SlidingLog(strconv.Itoa(i), 5, sec)})
	}
	fetch(t, ruled(always(200), rules...), "/").want(t, 200)
}

func maxTokens(r *http.Request) (int64, error) {
	var call struct{ Max int64 }
	err := json.NewDecoder(r.Body).Decode(&call)
	return call.Max, err
}

// A lingeringBody gives its text in one Read, and then does not end until it is closed.
type lingeringBody struct {
	text   string
	closed chan struct{}
}

func (b *lingeringBody) Read(p []byte) (int, error) {
	if b.closed == nil {
		b.closed = make(chan struct{})
		return copy(p, b.text), nil
	}
	<-b.closed
	return 0, io.ErrClosedPipe
}

func (b *lingeringBody) Close() error {
	close(b.closed)
	return nil
}

func TestCostsAreSettledFromTheResponse(t *testing.T) {
	filler := strings.Repeat(`data: {"text":"say \"in\":999, \"out\":999"}`+"\n\n", 20_000)
	stream := `data: {"usage":{"in":20,"out":1}}` + "\n\n" + filler + `data: {"usage":{"out": 30}}` + "\n\n"
	readAll := func(r io.Reader) { _, _ = io.ReadAll(r) }
	lingering := func(text string) *http.Response {
		return &http.Response{StatusCode: http.StatusOK, Body: &lingeringBody{text: text}}
	}
	readOnce := func(r io.Reader) { _, _ = r.Read(make([]byte, 99)) }
	const usage = `data: {"in":3,"out":4}` + "\n\n"
	for name, c := range map[string]struct {
		resp *http.Response
		read func(io.Reader)
		used int64
	}{
		"less":        {reply(200, `{"usage":{"in":10,"out":5}}`), readAll, 15},
		"more":        {reply(200, `{"usage":{"in":900,"out":900}}`), readAll, 1800},
		"never read":  {reply(200, `{"usage":{"in":10,"out":5}}`), func(io.Reader) {}, 15},
		"streamed":    {reply(200, stream), readAll, 50},
		"abandoned":   {reply(200, stream), readOnce, 100},
		"value ended": {lingering(`{"in":3,"out":4}`), readOnce, 7},
		"done":        {lingering(usage + "data: [DONE]\n\n"), readOnce, 7},
		"stopped":     {lingering(usage + `data: {"type":"message_stop"}`), readOnce, 7},
		"stalled":     {lingering(usage), readOnce, 100},
		"no usage":    {reply(200, `{"usage":null}`), readAll, 100},
		"a fraction":  {reply(200, `{"in":1.5,"out":2}`), readAll, 100},
		"5xx":         {reply(500, `{}`), readAll, 100},
		"was refused": {reply(429, `{}`), readAll, 0},
	} {
		bubble(t, name, func(t *testing.T) {
			limiter := weir.New(nil, nil)
			requests, tokens := policy.SlidingLog("rpm", 10, time.Minute), policy.SlidingLog("tpm", 1000, time.Minute)
			up := newUpstream(func(int, *http.Request) *http.Response { return c.resp })
			resp, err := transport.New(up, &transport.Options{Limiter: limiter, Backoff: policy.NoRetry(), Rules: []transport.Rule{
				{Limit: requests}, {Limit: tokens, Cost: maxTokens, Actual: transport.JSONUsage("in", "out")},
			}}).RoundTrip(newRequest(t.Context(), "POST", api, `{"max":100}`))
			if err != nil {
				t.Fatal(err)
			}
			c.read(resp.Body)
			resp.Body.Close()
			d, err := limiter.Peek(t.Context(), requests.Charge("api.example.com", 0), tokens.Charge("api.example.com", 0))
			if err != nil || d.Usage(0).Used != 1 || d.Usage(1).Used != c.used || up.calls[0].body != `{"max":100}` {
				t.Errorf("%d requests and %d tokens used, %v; want 1 and %d", d.Usage(0).Used, d.Usage(1).Used, err, c.used)
			}
		})
	}
}

func TestCostThatIsWrongOrCanNeverFitSendsNothing(t *testing.T) {
	up := always(200)
	rt := ruled(up, transport.Rule{Limit: policy.TokenBucket("tpm", 1000, time.Minute), Cost: maxTokens})
	for body, want := range map[string]error{`{"max":1001}`: weir.ErrTooLarge, `{"max":-1}`: policy.ErrInvalid, `{`: io.ErrUnexpectedEOF} {
		if err := do(rt, newRequest(t.Context(), "POST", api, body)).err; !errors.Is(err, want) || !strings.Contains(err.Error(), `"tpm"`) || len(up.calls) > 0 {
			t.Errorf("%s: got %v; want %v", body, err, want)
		}
	}
	do(rt, newRequest(t.Context(), "POST", api, `{"max":1000}`)).want(t, 200) // the margin must not shrink what can fit
}

func TestShadowRuleNeverHoldsOrFailsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := always(200)
		trial := policy.SlidingLog("trial", 1, time.Hour).Shadow()
		crowd(t, 2, "/", ruled(up, transport.Rule{Limit: trial}, transport.Rule{Limit: trial, Cost: maxTokens}))
		up.wantTimes(t, 0, 0)
	})
}

func TestRuleKeysHaveAllowancesOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, rule := always(200), transport.Batch(1, sec)
		rule.Key = func(r *http.Request) string { return r.URL.Path }
		rt := ruled(up, rule)
		var all sync.WaitGroup
		for _, path := range slices.Repeat([]string{"/a", "/b"}, 2) {
			all.Go(func() { fetch(t, rt, path).want(t, 200) })
		}
		all.Wait()
		up.wantTimes(t, 0, 0, sec, sec)
	})
}
