package weir_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

var errDown = errors.New("connection refused")

func TestStoreFailureRules(t *testing.T) {
	l := policy.SlidingLog("l", 2, time.Hour)
	tests := []struct {
		limiter, request weir.FailureRule
		admitted         int // of 3
		unavailable      bool
	}{
		{0, 0, 0, true},
		{weir.FailAllow, 0, 3, false},
		{weir.FailAllow, weir.FailDeny, 0, true},
		{0, weir.FailLocal, 2, false},
	}
	for _, tt := range tests {
		t.Run(fmt.Sprint(tt.limiter, " then ", tt.request), func(t *testing.T) {
			st := newHookedStore()
			limiter := weir.New(st, &weir.Options{OnStoreFailure: tt.limiter})
			mustAdmit(t, limiter, l.Charge("k", 1))
			st.fail = func(*store.Take) error { return errDown }
			var receipts []weir.Receipt
			for range 3 {
				d, err := limiter.Decide(t.Context(), weir.Request{Charges: []policy.Charge{l.Charge("k", 1)}, OnStoreFailure: tt.request})
				if !d.Degraded || (errors.Is(err, weir.ErrUnavailable) && errors.Is(err, errDown)) != tt.unavailable {
					t.Errorf("degraded %v, error %v", d.Degraded, err)
				}
				if d.Allowed {
					receipts = append(receipts, d.Receipt())
				}
			}
			if len(receipts) != tt.admitted {
				t.Errorf("admitted %d, want %d", len(receipts), tt.admitted)
			}

			// What the store never counted is not refunded from it.
			st.fail = nil
			for _, r := range receipts {
				noError(t, limiter.Refund(t.Context(), remarshal(t, r)))
				noError(t, limiter.Refund(t.Context(), r))
			}
			wantUsed(t, limiter, l, "k", 1)
			if d := mustAdmit(t, limiter, l.Charge("k", 1)); d.Degraded {
				t.Error("a decision is degraded after the store came back")
			}
		})
	}
}

func TestOnlyAnUnavailableStoreIsFailedOpen(t *testing.T) {
	for _, cause := range []error{store.ErrFormat, store.ErrConflict, errors.ErrUnsupported} {
		st := newHookedStore()
		st.fail = func(*store.Take) error { return cause }
		limiter := weir.New(st, &weir.Options{OnStoreFailure: weir.FailAllow})
		if d, err := limiter.Allow(t.Context(), policy.SlidingLog("l", 2, time.Hour).Charge("k", 1)); d.Allowed || !errors.Is(err, cause) {
			t.Errorf("allowed %v, error %v; want %v", d.Allowed, err, cause)
		}
	}
}
