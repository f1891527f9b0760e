package transport_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir/transport"
)

var noon = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

type responseCase struct {
	Name    string
	Status  int
	Headers [][2]string
	Body    string
	Want    struct {
		Throttled, Retry bool
		Wait             *float64 `json:"wait_seconds"`
	}
}

func loadCases(t testing.TB, file string) (cases []responseCase) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatalf("%s has %d cases: %v", file, len(cases), err)
	}
	return cases
}

func (c responseCase) check(t *testing.T, set func(h http.Header, name, value string)) {
	t.Helper()
	resp := &http.Response{StatusCode: c.Status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(c.Body))}
	for _, h := range c.Headers {
		set(resp.Header, h[0], h[1])
	}
	got := transport.Advise(resp, noon)
	var wait time.Duration
	if c.Want.Wait != nil {
		wait = time.Duration(*c.Want.Wait * float64(time.Second))
	}
	if got.Throttled != c.Want.Throttled || got.Retry != c.Want.Retry || got.HasWait != (c.Want.Wait != nil) || (got.Wait-wait).Abs() > time.Microsecond {
		t.Errorf("got %+v; want throttled %v, retry %v, a wait (%v) of %v", got, c.Want.Throttled, c.Want.Retry, c.Want.Wait != nil, wait)
	}
	if body, err := io.ReadAll(resp.Body); string(body) != c.Body || err != nil {
		t.Errorf("the caller read %q, %v; want %q", body, err, c.Body)
	}
}

func TestAdviseReadsEachProvider(t *testing.T) {
	for _, file := range []string{"testdata/responses.json", "testdata/more_responses.json"} {
		for _, c := range loadCases(t, file) {
			t.Run(c.Name, func(t *testing.T) {
				c.check(t, http.Header.Add)
				c.check(t, func(h http.Header, name, value string) { h[name] = append(h[name], value) })
			})
		}
	}
}
