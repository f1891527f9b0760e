package weir_test

import (
	"errors"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

func TestAShadowReportsAndNeverRefuses(t *testing.T) {
	limiter := weir.New(nil, nil)
	enforced := policy.SlidingLog("l", 3, time.Hour)
	tight, loose := enforced.WithQuota(1).Shadow(), policy.SlidingLog("loose", 9, time.Hour).Shadow()
	charges := []policy.Charge{tight.Charge("k", 1), enforced.Charge("k", 1), loose.Charge("k", 1)}
	var decisions []weir.Decision
	for i := range 3 {
		d := mustAdmit(t, limiter, charges...)
		if d.Usage(0).Refused != (i > 0) || d.Usage(2).Refused || d.RetryAfter != 0 {
			t.Errorf("request %d: %+v, retry after %v", i, d.Usage(0), d.RetryAfter)
		}
		decisions = append(decisions, d)
	}
	if d, err := limiter.Allow(t.Context(), charges...); err != nil || d.Allowed || d.Usage(2).Known {
		t.Errorf("allowed %v, error %v; want a refusal that skips the shadows", d.Allowed, err)
	}
	wantUsed(t, limiter, loose, "k", 3)

	// A refund returns a shadow's charge only if it was taken.
	noError(t, limiter.Refund(t.Context(), remarshal(t, decisions[1].Receipt())))
	wantUsed(t, limiter, tight, "k", 1)
	wantUsed(t, limiter, loose, "k", 2)
	noError(t, limiter.Settle(t.Context(), decisions[0].Receipt(), 0, 1, 5))
	wantUsed(t, limiter, tight, "k", 0)
	wantUsed(t, limiter, enforced, "k", 2)
	wantUsed(t, limiter, loose, "k", 6)
}

func TestAShadowNeverFailsADecision(t *testing.T) {
	st := newHookedStore()
	st.fail = func(t *store.Take) error {
		if t.Charges[0].Limit.IsShadow() {
			return errDown
		}
		return nil
	}
	limiter := weir.New(st, nil)
	l := policy.SlidingLog("l", 3, time.Hour)
	d := mustAdmit(t, limiter, l.Charge("k", 1), l.Shadow().Charge("", 1), l.Shadow().Charge("k", 4), l.Shadow().Charge("k", 1), l.Shadow().Charge("x", 1))
	for i, want := range []error{nil, policy.ErrInvalid, weir.ErrTooLarge, errDown, errDown} {
		if got := d.Usage(i).Err; !errors.Is(got, want) {
			t.Errorf("charge %d has the error %v, want %v", i, got, want)
		}
	}
	if n := st.takes.Load(); n != 2 || d.Degraded || !d.Usage(2).Refused {
		t.Errorf("%d calls to the store, degraded %v, too large refused %v", n, d.Degraded, d.Usage(2).Refused)
	}
}

func TestAddingAShadowDoesNotDisturbARetry(t *testing.T) {
	limiter := weir.New(nil, nil)
	l := policy.SlidingLog("l", 100, time.Hour)
	for i, charges := range [][]policy.Charge{
		{l.Charge("k", 40)},
		{l.Shadow().Charge("site", 40), l.Charge("k", 40)},
		{l.Shadow().Charge("site", 40), l.Charge("k", 40)},
	} {
		d, err := limiter.Decide(t.Context(), weir.Request{Charges: charges, Idempotency: weir.Idempotency{Key: "t1"}})
		if err != nil || !d.Allowed || d.Replayed != (i > 0) {
			t.Errorf("attempt %d: allowed %v, replayed %v, error %v", i, d.Allowed, d.Replayed, err)
		}
	}
	wantUsed(t, limiter, l, "k", 40)
	wantUsed(t, limiter, l.Shadow(), "site", 40)
}
