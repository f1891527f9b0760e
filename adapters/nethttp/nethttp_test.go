package nethttp_test

import (
	"bytes"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/adapters/nethttp"
	"github.com/weirkit/weir/middleware"
	"github.com/weirkit/weir/policy"
)

func TestTheWriterIsWrappedOnlyForARefund(t *testing.T) {
	w := httptest.NewRecorder()
	nethttp.PerIP(1, time.Second)(http.HandlerFunc(func(got http.ResponseWriter, _ *http.Request) {
		if got != w {
			t.Errorf("the handler got a %T", got)
		}
	})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
}

func TestAnEarlyHintIsNotTheStatus(t *testing.T) {
	limiter, limit := weir.New(nil, nil), policy.SlidingLog("once", 1, time.Hour)
	guard, err := middleware.New(limiter, middleware.Config{Key: middleware.Constant("k"), Rules: []middleware.Rule{{Limit: limit}}, RefundIf: middleware.ClientError})
	if err != nil {
		t.Fatal(err)
	}
	nethttp.Middleware(guard)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusNotFound)
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	if d, err := limiter.Allow(t.Context(), limit.Charge("k", 1)); !d.Allowed {
		t.Errorf("the request was not refunded (%v)", err)
	}
}

func TestTheServerStillSeesTheRouteAndTheUploads(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	if err := form.WriteField("name", "value"); err != nil || form.Close() != nil {
		t.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodPost, "/files/1", &body)
	r.Header.Set("Content-Type", form.FormDataContentType())
	mux := http.NewServeMux()
	mux.HandleFunc("POST /files/{id}", func(_ http.ResponseWriter, r *http.Request) { r.FormValue("name") })
	withContext(t, 1)(mux).ServeHTTP(httptest.NewRecorder(), r)
	if r.Pattern != "POST /files/{id}" || r.MultipartForm == nil {
		t.Errorf("the pattern is %q, and the form %v", r.Pattern, r.MultipartForm)
	}
}

// withContext is PerIP with the decision in the handler's context.
func withContext(t *testing.T, quota int64) func(http.Handler) http.Handler {
	guard, err := middleware.New(nil, middleware.Config{
		Key: middleware.ClientIP(), Rules: []middleware.Rule{{Limit: policy.TokenBucket("per-ip", quota, time.Second)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return nethttp.Middleware(guard)
}
