package bench

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/transport"
)

// cannedTransport answers at once, so that only the wrapper around it is timed.
type cannedTransport struct{ header http.Header }

func (c cannedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: c.header, Body: http.NoBody, Request: req}, nil
}

func successHeader(pairs ...string) http.Header {
	h := http.Header{}
	pairs = append(pairs, "Content-Type", "application/json", "Date", "Tue, 10 Mar 2026 12:00:00 GMT", "Server", "api", "X-Request-Id", "7f3c9e")
	for i := 0; i < len(pairs); i += 2 {
		h.Set(pairs[i], pairs[i+1])
	}
	return h
}

func xRateLimitHeader() http.Header {
	return successHeader("X-RateLimit-Limit", "5000", "X-RateLimit-Remaining", "4312", "X-RateLimit-Reset", "60")
}

// BenchmarkTransportOverhead times a successful GET with a credential, through an
// http.Client and a base transport that does no I/O. The response has X-RateLimit
// headers, which only weir reads. "weir" has the default options, and "weir-shared"
// keeps the quota in a memory store. "bare" has no wrapper: what the others take
// beyond it is their overhead.
//
// As a RoundTripper go-retryablehttp goes through a second http.Client of its own.
// "go-retryablehttp-direct" spares it that, by its own request type, which no SDK takes.
func BenchmarkTransportOverhead(b *testing.B) {
	transportContenders(b, cannedTransport{xRateLimitHeader()}, "https://api.example.com/v1/contacts?page=2")
}

// BenchmarkTransportOverheadX10 is the same with 70 response headers in place of 7.
func BenchmarkTransportOverheadX10(b *testing.B) {
	h := xRateLimitHeader()
	for i := len(h); i < 70; i++ {
		h.Set("X-Other-"+strconv.Itoa(i), "value")
	}
	transportContenders(b, cannedTransport{h}, "https://api.example.com/v1/contacts?page=2")
}

// BenchmarkTransportOverheadIETF is the same with the IETF's RateLimit fields.
func BenchmarkTransportOverheadIETF(b *testing.B) {
	h := successHeader("RateLimit-Policy", `"api";q=5000;w=3600`, "RateLimit", `"api";r=4312;t=60;a=4312;w=60`)
	transportContenders(b, cannedTransport{h}, "https://api.example.com/v1/contacts?page=2")
}

// BenchmarkTransportOverheadGitHub is the same with a named quota, and a reset that
// must be measured from the Date.
func BenchmarkTransportOverheadGitHub(b *testing.B) {
	h := successHeader("X-RateLimit-Limit", "5000", "X-RateLimit-Remaining", "4312", "X-RateLimit-Used", "688",
		"X-RateLimit-Reset", "1773146400", "X-RateLimit-Resource", "core")
	transportContenders(b, cannedTransport{h}, "https://api.example.com/repos/a/b?page=2")
}

// BenchmarkTransportLoopback is the same over a real connection.
func BenchmarkTransportLoopback(b *testing.B) {
	h := xRateLimitHeader()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for name, values := range h {
			w.Header()[name] = values
		}
	}))
	defer server.Close()
	transportContenders(b, server.Client().Transport, server.URL+"/v1/contacts?page=2")
}

func transportContenders(b *testing.B, base http.RoundTripper, url string) {
	retryable := retryablehttp.NewClient()
	retryable.HTTPClient, retryable.Logger = &http.Client{Transport: base}, nil
	req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	if err != nil {
		b.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer 0123456789abcdef0123456789abcdef")
	req.Header.Set("Accept", "application/json")
	direct, err := retryablehttp.FromRequest(req)
	if err != nil {
		b.Fatal(err)
	}
	through := func(rt http.RoundTripper) func() (*http.Response, error) {
		client := &http.Client{Transport: rt}
		return func() (*http.Response, error) { return client.Do(req) }
	}
	//nolint:bodyclose // the loop below closes each
	for _, c := range []struct {
		name string
		do   func() (*http.Response, error)
	}{
		{"bare", through(base)},
		{"weir", through(transport.New(base, nil))},
		{"weir-shared", through(transport.New(base, &transport.Options{Limiter: weir.New(nil, nil)}))},
		{"go-retryablehttp", through(&retryablehttp.RoundTripper{Client: retryable})},
		{"go-retryablehttp-direct", func() (*http.Response, error) { return retryable.Do(direct) }},
		{"failsafe-go", through(failsafehttp.NewRoundTripper(base, failsafehttp.NewRetryPolicyBuilder().Build()))},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				resp, err := c.do()
				if err != nil || resp.StatusCode != http.StatusOK {
					b.Fatal(resp, err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
}
