package paginate_test

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/weirkit/weir/transport/paginate"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// inProcess returns a client whose every request, to any host, goes to the handler.
func inProcess(handler http.HandlerFunc) *http.Client {
	return &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		handler(w, r)
		resp := w.Result()
		resp.Request = r
		return resp, nil
	})}
}

// An exchange is a request that is due, and the response to it.
type exchange struct {
	want   string // path and query, then any X-Cursor header and body
	body   string
	header string // lines of "Name: value"
	status int
}

// script returns a client that expects exactly these exchanges.
func script(t *testing.T, exchanges ...exchange) *http.Client {
	t.Helper()
	t.Cleanup(func() {
		if len(exchanges) > 0 {
			t.Errorf("%q was never asked for", exchanges[0].want)
		}
	})
	return inProcess(func(w http.ResponseWriter, r *http.Request) {
		got := r.URL.RequestURI() + " " + r.Header.Get("X-Cursor")
		if r.Body != nil {
			body, _ := io.ReadAll(r.Body)
			got += string(body)
		}
		if got = strings.TrimSpace(got); len(exchanges) == 0 || r.URL.Hostname() != "api.test" {
			t.Fatalf("unexpected request to %s for %s", r.URL.Host, got)
		}
		e := exchanges[0]
		exchanges = exchanges[1:]
		if got != e.want {
			t.Errorf("request = %s\nwant      %s", got, e.want)
		}
		for line := range strings.Lines(e.header) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			w.Header().Add(name, value)
		}
		w.WriteHeader(max(e.status, http.StatusOK))
		fmt.Fprint(w, e.body)
	})
}

// request makes a GET, or a POST if there is a body. A path is on https://api.test.
func request(t testing.TB, target, body string) *http.Request {
	t.Helper()
	if strings.HasPrefix(target, "/") {
		target = "https://api.test" + target
	}
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequest(method, target, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

// collect returns what was yielded, and checks that an error comes last.
func collect[T any](t testing.TB, all iter.Seq2[T, error]) (items []T, failure *paginate.Error) {
	t.Helper()
	for item, err := range all {
		switch {
		case failure != nil:
			t.Fatalf("the loop went on after %v", failure)
		case err == nil:
			items = append(items, item)
		case !errors.As(err, &failure):
			t.Fatalf("%v is not a *paginate.Error", err)
		}
	}
	return items, failure
}

func wantItems(t testing.TB, all iter.Seq2[int, error], want ...int) {
	t.Helper()
	if got, failure := collect(t, all); failure != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, failure, want)
	}
}

// wantFailure checks the items and the cause, and returns the error with a resume
// point that has been through its stored form.
func wantFailure(t testing.TB, all iter.Seq2[int, error], cause error, text string, want ...int) *paginate.Error {
	t.Helper()
	got, failure := collect(t, all)
	if failure == nil || cause != nil && !errors.Is(failure, cause) || !strings.Contains(failure.Error(), text) || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v, and %v with %q", got, failure, want, cause, text)
	}
	saved, _ := failure.Resume.MarshalText()
	failure.Resume = paginate.ResumePoint{}
	if err := failure.Resume.UnmarshalText(saved); err != nil {
		t.Fatal(err)
	}
	return failure
}
