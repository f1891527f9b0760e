package transport_test

import (
	"net/http"
	"testing"

	"github.com/weirkit/weir/transport"
)

// canned answers at once, and allocates nothing.
type canned struct{ resp *http.Response }

func (c canned) RoundTrip(*http.Request) (*http.Response, error) { return c.resp, nil }

// BenchmarkSuccess times the transport alone, on a success that reports a quota.
func BenchmarkSuccess(b *testing.B) {
	resp := left(5000, 4312, 60*sec, "Content-Type", "application/json", "Date", "Tue, 10 Mar 2026 12:00:00 GMT", "Server", "api", "X-Request-Id", "7f3c9e")
	defer resp.Body.Close()
	req := newRequest(b.Context(), "GET", api+"/v1/contacts?page=2", "", "Authorization", "Bearer 0123456789abcdef0123456789abcdef", "Accept", "application/json")
	rt := transport.New(canned{resp}, nil)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := rt.RoundTrip(req); err != nil { //nolint:bodyclose // there is one response for all
			b.Fatal(err)
		}
	}
}
