package valkeystore_test

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/store/valkeystore"
)

// A clock starts at noon, UTC, on 10 March 2026.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time {
	return time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

func TestLongLogsAnswerAsInMemory(t *testing.T) {
	t.Parallel()
	compareLongLogs(t, valkeytest.Start(t, nil).URL())
}

// compareLongLogs keeps a log many blocks long while it is charged, settled,
// backfilled and reset, with amounts that make its sums wrap around.
func compareLongLogs(t *testing.T, url string) {
	var c clock
	stores := []store.Store{open(t, url, valkeystore.Options{Now: c.now}), memstore.New(&memstore.Options{Now: c.now})}
	limit, random := policy.SlidingLog("long", policy.MaxAmount, 200*time.Second), rand.New(rand.NewPCG(3, 8))
	var taken []store.Settlement
	for step := range 2500 {
		c.advance(time.Duration(random.IntN(3)) * time.Second)
		cost := random.Int64N(20) * 1e12
		switch roll := random.IntN(400); {
		case roll == 0:
			c.advance(time.Duration(random.IntN(300)) * time.Second)
		case roll == 1:
			check(t, stores[0].Reset(t.Context(), limit, "k"))
			check(t, stores[1].Reset(t.Context(), limit, "k"))
		case roll < 6:
			past := []store.Spend{{At: c.now().Add(-250 * time.Second), Cost: 1}, {At: c.now().Add(-time.Duration(random.IntN(200)) * time.Second), Cost: cost}}
			check(t, stores[0].Backfill(t.Context(), limit, "k", past))
			check(t, stores[1].Backfill(t.Context(), limit, "k", past))
		case roll < 70 && len(taken) > 0:
			s := &taken[len(taken)-1-random.IntN(min(len(taken), 150))]
			s.Items[0].Actual = cost * random.Int64N(2)
			check(t, stores[0].Settle(t.Context(), s))
			check(t, stores[1].Settle(t.Context(), s))
		case roll < 100:
			cost = random.Int64N(policy.MaxAmount)
		}
		charges := []policy.Charge{limit.Charge("k", cost), window(plenty).Charge("k", 1)}
		var results [2][]store.Result
		for i, st := range stores {
			results[i] = make([]store.Result, 2)
			check(t, st.Take(t.Context(), &store.Take{Charges: charges, Results: results[i], ID: uint64(step + 1), Forecast: true, Peek: cost > 20e12}))
		}
		if !slices.Equal(results[0], results[1]) {
			t.Fatalf("step %d:\nValkey %+v\nmemory %+v", step, results[0], results[1])
		}
		if mark := results[0][0].Mark; mark.Owner != 0 {
			taken = append(taken, store.Settlement{ID: mark.Owner, Items: []store.Item{{Charge: charges[0], Mark: mark}}})
		}
	}
}

func fillLog(t *testing.T, limiter *weir.Limiter, now time.Time, key string, entries int) {
	past := make([]weir.Spend, entries)
	for i := range past {
		past[i] = weir.Spend{At: now.Add(time.Duration(i-entries) * time.Millisecond), Cost: 1}
	}
	check(t, limiter.Backfill(t.Context(), log(plenty), key, past...))
}

func TestLogTakesAtMost20BytesAnEntryAndAsManyCommandsAtAnyLength(t *testing.T) {
	var c clock
	server := valkeytest.Start(t, nil)
	limiter := weir.New(open(t, server.URL(), valkeystore.Options{Now: c.now}), nil)
	listReads := func() int { return calls(t, server, "lindex") + calls(t, server, "lrange") + calls(t, server, "llen") }
	var reads []int
	for key, entries := range map[string]int{"short": 1000, "long": 99_000} {
		fillLog(t, limiter, c.now(), key, entries)
		before := listReads()
		admit(t, limiter, log(plenty).Charge(key, 1))
		if d, err := limiter.Allow(t.Context(), log(int64(entries)).Charge(key, 1)); d.Allowed || err != nil {
			t.Errorf("over its quota: %v, %v", d.Allowed, err)
		}
		reads = append(reads, listReads()-before)

		var size int64
		for _, suffix := range []string{"", "#blocks"} {
			n, err := server.Do("MEMORY", "USAGE", "weir:"+tag(key)+":"+log(1).ID()+suffix, "SAMPLES", "0").AsInt64()
			check(t, err)
			size += n
		}
		if size > int64(20*entries) {
			t.Errorf("%d entries take %d bytes", entries, size)
		}
	}
	if reads[0] != 2 || reads[1] != 2 {
		t.Errorf("an admission and a refusal read %v blocks, want one each", reads)
	}
}

func TestLogWhoseListWasEvictedStaysStrictAndHeals(t *testing.T) {
	var c clock
	server := valkeytest.Start(t, nil)
	limiter := weir.New(open(t, server.URL(), valkeystore.Options{Now: c.now}), nil)
	fillLog(t, limiter, c.now(), "k", 100)
	if n, err := server.Do("DEL", "weir:"+tag("k")+":"+log(1).ID()+"#blocks").AsInt64(); n != 1 {
		t.Fatalf("deleted %d keys: %v", n, err)
	}
	for range 40 {
		c.advance(time.Second)
		admit(t, limiter, log(plenty).Charge("k", 1))
	}
	if got := used(t, limiter, log(plenty), "k"); got != 140 {
		t.Errorf("%d is used, want 140", got)
	}
	if c.advance(24*time.Hour - 40*time.Second); used(t, limiter, log(plenty), "k") != 40 {
		t.Error("the evicted entries did not end")
	}
}
