package middleware

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir/policy"
)

// Stores keep digests of these, so a retry that spans an upgrade depends on them.
func TestARequestsIdentityNeverChanges(t *testing.T) {
	data, err := os.ReadFile("testdata/idempotency-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var want struct{ Method, Target, Body, Customer, Caller, Fingerprint string }
	if err := json.Unmarshal(data, &want); err != nil {
		t.Fatal(err)
	}
	g, err := New(nil, Config{Key: Constant(want.Customer), IdempotencyKey: Constant("k"), Rules: []Rule{{Limit: policy.SlidingLog("l", 1, time.Hour)}}})
	if err != nil {
		t.Fatal(err)
	}
	r := httptest.NewRequest(want.Method, want.Target, strings.NewReader(want.Body))
	got, refusal := g.idempotency(newAdmission(g, r, nil))
	if refusal != nil || got.Caller != want.Caller || fmt.Sprintf("%x", got.Fingerprint) != want.Fingerprint {
		t.Errorf("got the caller %q and the fingerprint %x (%v)", got.Caller, got.Fingerprint, refusal)
	}
}
