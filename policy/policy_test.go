package policy_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weirkit/weir/policy"
)

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	z, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return z
}

func TestAnInvalidValueSaysWhy(t *testing.T) {
	bucket, log := policy.TokenBucket("b", 1, time.Second), policy.SlidingLog("l", 1, time.Second)
	window := func(p policy.Period) policy.Limit { return policy.FixedWindow("w", 1, p) }
	for names, value := range map[string]interface{ Validate() error }{
		"zero value":                 policy.Limit{}.WithQuota(1).WithBurst(1).Shadow(),
		"name is empty":              policy.TokenBucket("", 1, time.Second),
		"name has 257 bytes":         policy.TokenBucket(strings.Repeat("n", 257), 1, time.Second),
		"quota is 0":                 bucket.WithQuota(0),
		"quota is -1":                log.WithQuota(-1),
		"quota is 1000000000000001":  log.WithQuota(policy.MaxAmount + 1),
		"burst is 0":                 bucket.WithBurst(0),
		"burst is 92233":             bucket.WithBurst(math.MaxInt64),
		"period is 0s":               window(policy.Period{}),
		"period is -1ns":             policy.LeakyBucket("l", 1, -1),
		"at most 10 years":           policy.SlidingLog("l", 1, math.MaxInt64),
		"zone is nil":                window(policy.Calendar(policy.Day, nil)),
		"zone has no name":           window(policy.Calendar(policy.Day, time.FixedZone("", 3600))),
		"calendar unit is 9":         window(policy.Calendar(9, time.UTC)),
		"resolution is 2s":           log.WithResolution(2 * time.Second),
		"lease is 1ms":               policy.Concurrency("c", 1).WithLease(time.Millisecond),
		"WithBurst applies to a":     log.WithBurst(2).WithQuota(3),
		"not to a token_bucket":      bucket.WithResolution(time.Second),
		"key has 4097 bytes":         log.Charge(strings.Repeat("k", policy.MaxKeyLength+1), 1),
		"the delay is -1s":           policy.Constant(-time.Second, 1),
		"-1 retries":                 policy.Constant(time.Second, -1),
		"factor is NaN":              policy.Exponential(time.Second, math.NaN(), 1),
		"jitter is 2":                policy.Backoff{}.WithJitter(2),
		"the longest delay is 0s; i": policy.Backoff{}.WithMaxDelay(0),
	} {
		if err := value.Validate(); !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), names) {
			t.Errorf("error %v, want one naming %q", err, names)
		}
	}
	largest := policy.TokenBucket(strings.Repeat("n", 256), policy.MaxAmount, 3660*24*time.Hour)
	if err := largest.Charge(strings.Repeat("k", policy.MaxKeyLength), policy.MaxAmount).Validate(); err != nil {
		t.Error(err)
	}
}

// IDs name stored counters, so these must never change.
func TestIDsAreStable(t *testing.T) {
	for want, l := range map[string]policy.Limit{
		"t1m:api":                          policy.TokenBucket("api", 20, time.Minute).WithBurst(40).Stepped().WithQuota(7),
		"l333334us:a+%7Bb%7D%3A%C4%B0":     policy.LeakyBucket("a {b}:İ", 1, time.Second/3),
		"w90s:w":                           policy.FixedWindow("w", 1, policy.Every(90*time.Second)),
		"w-day@Europe%2FIstanbul!:eft":     policy.FixedWindow("eft", 5, policy.Calendar(policy.Day, zone(t, "Europe/Istanbul"))).Shadow(),
		"s24h/1500ms:instant-amount":       policy.SlidingLog("instant-amount", 1, 24*time.Hour).WithResolution(1500 * time.Millisecond),
		"c:a-lease-is-not-part-of-the-id.": policy.Concurrency("a-lease-is-not-part-of-the-id.", 1).WithLease(time.Hour),
	} {
		if l.ID() != want {
			t.Errorf("%v has the ID %q, want %q", l, l.ID(), want)
		}
	}
}

func TestTheBurstFollowsTheQuotaUnlessItWasSet(t *testing.T) {
	base := policy.TokenBucket("b", 20, time.Minute)
	if a, b, c := base.WithQuota(50).Capacity(), base.WithBurst(40).WithQuota(50).Capacity(), base.Capacity(); a != 50 || b != 40 || c != 20 {
		t.Errorf("capacities %d, %d and %d; want 50, 40 and 20", a, b, c)
	}
}

func TestWindowsAtOddMoments(t *testing.T) {
	tests := []struct {
		unit                 policy.Unit
		zone, at, start, end string
	}{
		{policy.Day, "America/Santiago", "2026-09-06T12:00Z", "2026-09-06T04:00Z", "2026-09-07T03:00Z"}, // no midnight
		{policy.Day, "America/Havana", "2026-11-01T05:30Z", "2026-11-01T04:00Z", "2026-11-02T05:00Z"},   // two midnights
		{policy.Day, "Pacific/Apia", "2011-12-30T09:00Z", "2011-12-29T10:00Z", "2011-12-30T10:00Z"},     // no 30 December
		{policy.Day, "America/St_Johns", "2006-10-29T03:00Z", "2006-10-29T02:30Z", "2006-10-30T03:30Z"}, // back over midnight
		{policy.Hour, "Europe/Berlin", "2026-10-25T01:30Z", "2026-10-25T01:00Z", "2026-10-25T02:00Z"},   // the second 02:30
		{policy.Hour, "Australia/Lord_Howe", "2026-10-03T15:45Z", "2026-10-03T15:30Z", "2026-10-03T16:00Z"},
		{policy.Week, "UTC", "2027-01-03T23:59Z", "2026-12-28T00:00Z", "2027-01-04T00:00Z"},
	}
	const layout = "2006-01-02T15:04Z"
	for _, tt := range tests {
		at, err := time.Parse(layout, tt.at)
		if err != nil {
			t.Fatal(err)
		}
		start, end := policy.Calendar(tt.unit, zone(t, tt.zone)).Window(at)
		if s, e := start.UTC().Format(layout), end.UTC().Format(layout); s != tt.start || e != tt.end {
			t.Errorf("the %v of %s in %s is from %s to %s, want %s to %s", tt.unit, tt.at, tt.zone, s, e, tt.start, tt.end)
		}
	}
}

func TestWindowsTileTimeInEveryKindOfZone(t *testing.T) {
	for _, name := range []string{"America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Chatham", "Asia/Beirut"} {
		for unit := policy.Hour; unit <= policy.Year; unit++ {
			p := policy.Calendar(unit, zone(t, name))
			for _, year := range []int{2026, 2040} { // listed changes, and those that a rule gives
				_, at := p.Window(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
				for at.Year() <= year {
					start, end := p.Window(at)
					again, last := p.Window(end.Add(-time.Nanosecond))
					if !start.Equal(at) || !end.After(at) || !again.Equal(start) || !last.Equal(end) {
						t.Fatalf("%v at %v: from %v to %v, and at its end from %v to %v", p, at, start, end, again, last)
					}
					at = end
				}
			}
		}
	}
}

func TestBackoffStepsAndJitterThatOnlyAdds(t *testing.T) {
	tests := []struct {
		backoff policy.Backoff
		retries int
		steps   map[int]time.Duration
	}{
		{policy.Backoff{}, 3, map[int]time.Duration{1: 2 * time.Second, 2: 8 * time.Second, 3: 32 * time.Second}},
		{policy.Constant(time.Second, 5), 5, map[int]time.Duration{1: time.Second, 5: time.Second}},
		{policy.Exponential(time.Second, 2, 9).WithMaxDelay(time.Minute), 9, map[int]time.Duration{6: 32 * time.Second, math.MaxInt: time.Minute}},
		{policy.NoRetry(), 0, map[int]time.Duration{1: 0}},
	}
	for _, tt := range tests {
		if got := tt.backoff.Retries(); got != tt.retries {
			t.Errorf("%d retries, want %d", got, tt.retries)
		}
		for n, step := range tt.steps {
			var most time.Duration
			for range 200 {
				d := tt.backoff.Delay(n)
				if most = max(most, d); d < step || d > step+step/10 {
					t.Fatalf("retry %d waits %v, want %v and up to a tenth more", n, d, step)
				}
			}
			if plain := tt.backoff.WithJitter(0).Delay(n); plain != step || step > 0 && most == step {
				t.Errorf("retry %d waits %v without jitter and at most %v with it; its step is %v", n, plain, most, step)
			}
		}
	}
}
