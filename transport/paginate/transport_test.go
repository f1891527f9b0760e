package paginate_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/transport"
	"github.com/weirkit/weir/transport/paginate"
)

func TestAnErrorPageTellsARateLimitFromBadCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := script(t,
			exchange{want: "/a", status: 429, header: "Retry-After: 3600", body: `{"message":"slow down"}`},
			exchange{want: "/a", status: 401})
		all := paginate.Items[int](t.Context(), client, request(t, "/a", ""), byNext())

		failure := wantFailure(t, all, nil, "slow down")
		response, isResponse := errors.AsType[*transport.ResponseError](failure)
		limited, isLimited := errors.AsType[*weir.LimitedError](failure)
		if !isResponse || !response.Throttled || !isLimited || time.Until(limited.RetryAt) != time.Hour {
			t.Errorf("got %+v and %+v", response, limited)
		}
		if failure = wantFailure(t, all, transport.ErrCredentials, "401"); errors.As(failure, &limited) {
			t.Errorf("%v passes for a rate limit", failure)
		}
	})
}

// A cursor's name may sound like a credential's. If the transport took it for one,
// each page would look like a fresh quota.
func TestPagesThroughTheTransportShareOneQuota(t *testing.T) {
	for _, name := range []string{"cursor", "pageToken", "page_token", "next_token", "$skiptoken", "continuationToken", "start_key"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, used := time.Now(), map[time.Duration]int{}
				api := inProcess(func(w http.ResponseWriter, r *http.Request) {
					window := time.Since(began).Truncate(time.Minute)
					used[window]++
					w.Header().Set("X-RateLimit-Limit", "2")
					w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(max(2-used[window], 0)))
					w.Header().Set("X-RateLimit-Reset", fmt.Sprint(math.Ceil(time.Until(began.Add(window+time.Minute)).Seconds())))
					if used[window] > 2 {
						t.Errorf("request %d in one window", used[window])
					}
					n, _ := strconv.Atoi(r.FormValue(name))
					fmt.Fprintf(w, `{"d":[%d],"next":%d}`, n+1, (n+1)%5)
				})
				client := &http.Client{Transport: transport.New(api.Transport, nil)}
				config := paginate.Config{Scheme: paginate.Cursor(paginate.Query(name), "next"), Items: "d"}
				wantItems(t, paginate.Items[int](t.Context(), client, request(t, "/a?api_key=k", ""), config), 1, 2, 3, 4, 5)
			})
		})
	}
}
