package main

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store/filestore"
)

// A till records the pages that the model was paid for.
type till struct {
	standIn
	// refuse returns the status for a call that is not to succeed, or 0.
	refuse func() int
	pages  []string
	times  []time.Time
}

func (t *till) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodPost {
		return t.standIn.RoundTrip(req)
	}
	body, _ := io.ReadAll(req.Body)
	if status := t.refuse(); status != 0 {
		resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
		if status == http.StatusTooManyRequests {
			resp.Header.Set("Retry-After", "600")
		}
		return resp, nil
	}
	resp, err := t.standIn.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusOK {
		t.pages, t.times = append(t.pages, regexp.MustCompile(`\d+`).FindString(string(body))), append(t.times, time.Now())
	}
	return resp, err
}

func (t *till) runFor(test *testing.T, d time.Duration, path string, now bool, want ...string) {
	test.Helper()
	ctx, cancel := context.WithTimeout(test.Context(), d)
	defer cancel()
	if err := run(ctx, newDigester(t, "https://api.test"), path, now); err != nil {
		test.Fatal(err)
	}
	if !slices.Equal(t.pages, want) {
		test.Fatalf("paid for the pages from contacts %v, want %v", t.pages, want)
	}
}

func TestNowPaysOnceForEachPageWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paid := &till{refuse: func() int { return 0 }}
		paid.runFor(t, time.Hour, filepath.Join(t.TempDir(), "nightly.db"), true, "0", "100", "200", "300", "400", "500")
		// Five pages empty the bucket, so the sixth waits for tokens. The job's one retry
		// accounts for 2 seconds at most.
		if took := paid.times[5].Sub(paid.times[0]); took < 4*time.Second {
			t.Errorf("36,000 tokens were spent in %v", took)
		}
	})
}

func TestANightOutlastsAPauseARestartAndADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "nightly.db")
		paid := &till{}
		failAt := func(page, status int) {
			paid.refuse = func() int {
				if len(paid.pages) == page {
					return status
				}
				return 0
			}
		}
		time.Sleep(2*time.Hour + 15*time.Minute)
		failAt(2, http.StatusTooManyRequests)
		paid.runFor(t, 5*time.Minute, path, false, "0", "100")
		if at := paid.times[0].UTC().Format("15:04"); at != "02:17" && at != "02:18" {
			t.Errorf("the night began at %s", at)
		}

		failAt(4, http.StatusBadGateway)
		paid.runFor(t, 15*time.Minute, path, false, "0", "100", "200", "300")
		st, err := filestore.Open(path, nil)
		if err != nil {
			t.Fatal(err)
		}
		if n, err := job.New(st, nil).RetryAll(t.Context(), "digest"); n != 1 || err != nil {
			t.Fatalf("retried %d dead letters, %v; want 1", n, err)
		}

		failAt(-1, 0)
		paid.runFor(t, 5*time.Minute, path, false, "0", "100", "200", "300", "400", "500")
	})
}
