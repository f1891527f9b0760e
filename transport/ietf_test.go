//nolint:bodyclose // the responses are made in memory, and hold nothing
package transport_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"
	"pgregory.net/rapid"

	"github.com/weirkit/weir/transport"
)

// Whatever a general serialiser of RFC 9651 makes of some quotas reads back as them.
func FuzzRateLimitField(f *testing.F) {
	for seed := range byte(100) {
		data := make([]byte, 8000)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
		f.Add(data)
	}
	f.Fuzz(rapid.MakeFuzz(rateLimitFieldRoundTrips))
}

func rateLimitFieldRoundTrips(t *rapid.T) {
	awkward := rapid.StringMatching(`[ a-z,;="\\]{0,12}`)
	var fields, policies httpsfv.List
	var want []string
	for i := range rapid.IntRange(1, 5).Draw(t, "quotas") {
		name := fmt.Sprint(i, awkward.Draw(t, "name"))
		remaining, seconds, limit := rapid.Int64Range(0, 1e15-1).Draw(t, "remaining"), rapid.Int64Range(0, 1e7).Draw(t, "reset"), rapid.Int64Range(0, 1e9).Draw(t, "limit")
		keys := rapid.SampledFrom([][2]string{{"a", "w"}, {"r", "t"}}).Draw(t, "draft")
		field, policy := httpsfv.NewItem(name), httpsfv.NewItem(name)
		field.Params.Add("note", awkward.Draw(t, "note"))
		field.Params.Add(keys[0], remaining)
		field.Params.Add("pk", []byte(name))
		field.Params.Add("flag", true)
		field.Params.Add(keys[1], seconds)
		policy.Params.Add("q", limit)
		policy.Params.Add("w", 60)
		fields, policies = append(fields, field), append(httpsfv.List{policy}, policies...)
		want = append(want, fmt.Sprint(limit, remaining, time.Duration(seconds)*sec))
	}
	field, err := httpsfv.Marshal(fields)
	policy, policyErr := httpsfv.Marshal(policies)
	if err = cmp.Or(err, policyErr); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, q := range transport.Advise(reply(200, "", "RateLimit", field, "RateLimit-Policy", policy), noon).Quotas {
		got = append(got, fmt.Sprint(q.Limit, q.Remaining, q.Reset))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s gave %q; want %q", field, got, want)
	}
}
