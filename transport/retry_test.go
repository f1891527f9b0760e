package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/injob"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/transport"
)

func TestDefaultRetriesAfter2And8And32SecondsThenGivesTheLastResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := always(500)
		if got := fetch(t, transport.New(up, nil), "/"); got != (answer{status: 500, body: "the body"}) {
			t.Errorf("got %+v", got)
		}
		times := up.times()
		if len(times) != 4 {
			t.Fatalf("attempts at %v; want 4", times)
		}
		for i, step := range []time.Duration{2 * sec, 8 * sec, 32 * sec} {
			if wait := times[i+1] - times[i]; wait < step || wait > step+step/10 {
				t.Errorf("wait %d was %v; want %v and up to a tenth more", i+1, wait, step)
			}
		}
	})
}

func TestHintReplacesTheStepAndIsNeverUndercut(t *testing.T) {
	for _, hint := range []int{0, 1, 20, 65} {
		bubble(t, strconv.Itoa(hint), func(t *testing.T) {
			up := once(429, "Retry-After", strconv.Itoa(hint))
			fetch(t, transport.New(up, nil), "/").want(t, 200)
			if wait, least := up.times()[1], time.Duration(hint)*sec; wait < least || wait > min(least+least/10, 65*sec) {
				t.Errorf("waited %v", wait)
			}
		})
	}
}

func TestWaitPastTheMaximumOrTheDeadlineReturnsAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		up       func() *upstream
		deadline time.Duration
		status   int
	}{
		"just over the maximum": {func() *upstream { return once(429, "Retry-After", "66") }, time.Hour, 429},
		"far over the maximum":  {func() *upstream { return once(503, "Retry-After", "30000000") }, time.Hour, 503},
		"hint past deadline":    {func() *upstream { return once(429, "Retry-After", "5") }, 5 * sec, 429},
		"step past deadline":    {func() *upstream { return once(500) }, sec, 500},
	} {
		bubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			up := c.up()
			got := do(transport.New(up, nil), newRequest(ctx, "GET", api, ""))
			if got != (answer{status: c.status, body: "the body"}) || time.Since(up.start) > 0 {
				t.Errorf("got %+v after %v", got, time.Since(up.start))
			}
		})
	}
}

func TestWhatIsSentAgain(t *testing.T) {
	safe := transport.Options{Safe: func(r *http.Request) bool { return r.Method == http.MethodPost }}
	for name, c := range map[string]struct {
		method   string
		header   []string
		opts     transport.Options
		up       *upstream
		attempts int
	}{
		"refused POST":           {method: "POST", up: always(429), attempts: 2},
		"refused by 403":         {method: "PATCH", up: always(403, "Retry-After", "1"), attempts: 2},
		"500 on GET":             {method: "GET", up: always(500), attempts: 2},
		"502 on PUT":             {method: "PUT", up: always(502), attempts: 2},
		"504 on DELETE":          {method: "DELETE", up: always(504), attempts: 2},
		"500 on POST":            {method: "POST", up: always(500), attempts: 1},
		"hinted 503 on POST":     {method: "POST", up: always(503, "Retry-After", "1"), attempts: 1},
		"500 with a key":         {method: "POST", header: []string{"Idempotency-Key", "k"}, up: always(500), attempts: 2},
		"500 with an empty key":  {method: "POST", header: []string{"Idempotency-Key", ""}, up: always(500), attempts: 1},
		"500 marked safe":        {method: "POST", opts: safe, up: always(500), attempts: 2},
		"500 not marked safe":    {method: "PATCH", opts: safe, up: always(500), attempts: 1},
		"broken GET":             {method: "GET", up: broken(io.ErrUnexpectedEOF), attempts: 2},
		"broken POST":            {method: "POST", up: broken(io.ErrUnexpectedEOF), attempts: 1},
		"404":                    {method: "GET", up: always(404), attempts: 1},
		"401":                    {method: "GET", up: always(401), attempts: 1},
		"told not to":            {method: "GET", up: always(500, "X-Should-Retry", "false"), attempts: 1},
		"told to":                {method: "POST", up: always(409, "Stripe-Should-Retry", "true"), attempts: 2},
		"a layer beneath waited": {method: "GET", up: broken(&weir.LimitedError{}), attempts: 1},
		"spent billing quota": {method: "GET", attempts: 1, up: newUpstream(func(int, *http.Request) *http.Response {
			return reply(429, `{"error":{"code":"insufficient_quota"}}`)
		})},
	} {
		bubble(t, name, func(t *testing.T) {
			c.opts.Backoff = steady(sec, 1)
			body := "\x00\xff" + strings.Repeat("payload", 20_000)
			do(transport.New(c.up, &c.opts), newRequest(t.Context(), c.method, api, body, c.header...))
			if len(c.up.calls) != c.attempts {
				t.Errorf("%d attempts; want %d", len(c.up.calls), c.attempts)
			}
			for i, call := range c.up.calls {
				if call.body != body {
					t.Errorf("attempt %d had another body, of %d bytes", i, len(call.body))
				}
			}
		})
	}
}

func TestGeneratedKeyIsTheSameOnEachAttemptAndNewForEachRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := always(500)
		rt := transport.New(up, &transport.Options{AddIdempotencyKey: true, Backoff: steady(sec, 1)})
		req := newRequest(t.Context(), "POST", api, "x")
		do(rt, req)
		do(rt, newRequest(t.Context(), "POST", api, "x"))
		do(rt, newRequest(t.Context(), "POST", api, "x", "Idempotency-Key", "mine"))
		key := func(i int) string { return up.calls[i].req.Header.Get("Idempotency-Key") }
		if len(key(0)) < 20 || key(0) != key(1) || key(1) == key(2) || key(4) != "mine" || len(req.Header) != 0 {
			t.Errorf("keys %q %q %q %q, and the caller's header is %v", key(0), key(1), key(2), key(4), req.Header)
		}
	})
}

func TestStreamGoesOnceAndUnbuffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := &spyBody{Reader: strings.NewReader("streamed")}
		req := newRequest(t.Context(), "PUT", api, "")
		req.Body = stream
		up := always(429, "Retry-After", "1")
		do(transport.New(up, nil), req).want(t, 429)
		if len(up.calls) != 1 || up.calls[0].req.Body != io.ReadCloser(stream) {
			t.Errorf("%d attempts, or the base did not get the stream itself", len(up.calls))
		}
	})
}

func TestBodyThatFailsToRewindLeavesTheLastResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := newRequest(t.Context(), "PUT", api, "x")
		req.GetBody = func() (io.ReadCloser, error) { return nil, errors.New("gone") }
		if got := do(transport.New(always(500), nil), req); got != (answer{status: 500, body: "the body"}) {
			t.Errorf("got %+v", got)
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestDiscardedResponsesAreDrainedWithinBoundsAndClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		short, long := &spyBody{Reader: strings.NewReader("oops")}, &spyBody{Reader: endless{}}
		stalled, w := io.Pipe()
		up := newUpstream(func(n int, _ *http.Request) *http.Response {
			return &http.Response{StatusCode: []int{500, 500, 429, 200}[n], Body: []io.ReadCloser{short, long, stalled, nil}[n]}
		})
		fetch(t, transport.New(up, &transport.Options{Backoff: steady(3*sec, 3)}), "/").want(t, 200)
		_, err := w.Write([]byte("late"))
		if short.read != 4 || !short.closed || long.read > 65<<10 || !long.closed || !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("short %+v, long %+v, stalled %v", short, long, err)
		}
		up.wantTimes(t, 0, 3*sec, 6*sec, 10*sec)
	})
}

func TestCancelEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(sec, cancel)
		up := always(500)
		if got := do(transport.New(up, nil), newRequest(ctx, "GET", api, "")); !errors.Is(got.err, context.Canceled) || time.Since(up.start) != sec {
			t.Errorf("got %+v after %v", got, time.Since(up.start))
		}
	})
}

func TestRetryBudgetIsPerHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := always(500)
		rt := transport.New(up, &transport.Options{Backoff: steady(ms, 3), RetryBudget: policy.TokenBucket("retries", 4, time.Hour)})
		for i, c := range []struct {
			url   string
			calls int
		}{{api, 4}, {api, 6}, {api, 7}, {"https://other.example.com", 11}} {
			if do(rt, newRequest(t.Context(), "GET", c.url, "")).want(t, 500); len(up.calls) != c.calls {
				t.Errorf("%d calls after request %d; want %d", len(up.calls), i, c.calls)
			}
		}
	})
}

func TestSignSeesEachAttemptAfterItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := once(500)
		req := newRequest(t.Context(), "PUT", api, "text")
		do(transport.New(up, &transport.Options{
			Backoff: steady(sec, 1), Rules: []transport.Rule{transport.Batch(1, 5*sec)},
			Sign: func(r *http.Request) error {
				body, err := io.ReadAll(r.Body)
				r.Header.Add("Signature", string(body)+"@"+time.Since(up.start).String())
				return err
			},
		}), req).want(t, 200)
		for i, want := range []string{"text@0s", "text@5s"} {
			if got := up.calls[i].req.Header["Signature"]; len(got) != 1 || got[0] != want || up.calls[i].body != "text" {
				t.Errorf("attempt %d was signed %q and had the body %q", i, got, up.calls[i].body)
			}
		}
		if len(req.Header) != 0 {
			t.Errorf("the caller's header became %v", req.Header)
		}
	})
}

func TestFailedSignSendsAndSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, fault := always(200), errors.New("no key")
		rt := transport.New(up, &transport.Options{Rules: []transport.Rule{transport.Batch(1, time.Hour)}, Sign: func(*http.Request) error { return fault }})
		if got := fetch(t, rt, "/"); !errors.Is(got.err, fault) {
			t.Errorf("got %+v", got)
		}
		fault = nil
		fetch(t, rt, "/").want(t, 200)
		up.wantTimes(t, 0)
	})
}

func TestAJobKeepsItsRetriesToItself(t *testing.T) {
	for name, c := range map[string]struct {
		up       *upstream
		backoff  policy.Backoff
		attempts int
	}{
		"5xx":              {up: always(500), attempts: 1},
		"hinted 503":       {up: always(503, "Retry-After", "1"), attempts: 1},
		"broken":           {up: broken(io.EOF), attempts: 1},
		"refusal":          {up: always(429), attempts: 1},
		"hinted refusal":   {up: always(429, "Retry-After", "1"), attempts: 4},
		"explicit backoff": {up: always(500), backoff: steady(sec, 2), attempts: 3},
	} {
		bubble(t, name, func(t *testing.T) {
			got := do(transport.New(c.up, &transport.Options{Backoff: c.backoff}), newRequest(injob.With(t.Context()), "GET", api, ""))
			if _, later := errors.AsType[*weir.LimitedError](got.err); len(c.up.calls) != c.attempts || later != (name == "hinted refusal") {
				t.Errorf("%+v after %d attempts; want %d", got, len(c.up.calls), c.attempts)
			}
		})
	}
}

func TestRetryThatMeetsALongerPauseGivesItsLastResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := newUpstream(func(n int, _ *http.Request) *http.Response {
			if n == 0 {
				return reply(500, "mine")
			}
			return reply(429, "", "Retry-After", "3600")
		})
		rt := transport.New(up, nil)
		time.AfterFunc(sec, func() { fetch(t, rt, "/").want(t, 429) })
		if got := fetch(t, rt, "/"); got != (answer{status: 500, body: "mine"}) || len(up.calls) != 2 {
			t.Errorf("got %+v after %d calls", got, len(up.calls))
		}
	})
}

func TestHintOfZeroDoesNotUseUpTheRetriesAtOnce(t *testing.T) {
	bubble(t, "it may be most of a second, rounded down", func(t *testing.T) {
		up := always(429, "Retry-After", "0")
		fetch(t, transport.New(up, &transport.Options{Backoff: steady(5*sec, 4)}), "/").want(t, 429)
		up.wantTimes(t, 0, 0, 500*ms, 1500*ms, 2500*ms)
	})
	bubble(t, "but the wait is no longer than the backoff's", func(t *testing.T) {
		up := always(429, "Retry-After", "0")
		fetch(t, transport.New(up, &transport.Options{Backoff: steady(10*ms, 3)}), "/").want(t, 429)
		up.wantTimes(t, 0, 0, 10*ms, 20*ms)
	})
}
