//nolint:bodyclose // the responses are made in memory, and hold nothing
package transport_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"
	"pgregory.net/rapid"

	"github.com/weirkit/weir/transport"
)

// Whatever a general serialiser of RFC 9651 makes of some quotas reads back as them.
func TestRateLimitFieldRoundTrips(t *testing.T) { rapid.Check(t, rateLimitFieldRoundTrips) }

// Any text is read without harm, and a list that a general parser accepts gives the
// same counts as that does.
func FuzzRateLimitField(f *testing.F) {
	f.Add(`"api";r=5;t=30`, `"api";q=100;w=60`)
	f.Add(`burst;a=0;w=3, "a,b;\"c";pk=:Ym9i:;a=9;c=2`, `burst;q=4;qu="concurrent-requests"`)
	f.Add(`limit=80, remaining=0, reset=27`, `80;w=60`)
	f.Fuzz(func(t *testing.T, field, policy string) {
		var got []int64
		for _, q := range transport.Advise(reply(200, "", "RateLimit", field, "RateLimit-Policy", policy), noon).Quotas {
			if got = append(got, q.Remaining); q.Remaining < 0 || q.Limit < 0 || q.Reset < 0 || q.Reset > 366*24*time.Hour {
				t.Fatalf("%q gave %+v", field, q)
			}
		}
		want, ok := countsOf(field)
		if slices.Sort(got); ok && !slices.Equal(got, want) {
			t.Fatalf("%q gave %v; want %v", field, got, want)
		}
	})
}

// countsOf returns, in order of size, what remains of each quota in a well-formed field.
func countsOf(field string) (counts []int64, ok bool) {
	// No quota has a display string or a date.
	if strings.ContainsAny(field, "%@") {
		return nil, false
	}
	list, err := httpsfv.UnmarshalList([]string{field})
	// Each item must have one count, and no other parameter that could stand for it.
	if err != nil || len(list) > 32 || strings.Count(field, "r=")+strings.Count(field, "a=") != len(list) {
		return nil, false
	}
	for _, member := range list {
		item, isItem := member.(httpsfv.Item)
		if _, isBytes := item.Value.([]byte); !isItem || isBytes {
			return nil, false
		}
		value, found := item.Params.Get("r")
		if !found {
			value, _ = item.Params.Get("a")
		}
		n, isCount := value.(int64)
		if !isCount || strings.Contains(field, "=-") {
			return nil, false
		}
		counts = append(counts, n)
	}
	slices.Sort(counts)
	return counts, true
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
