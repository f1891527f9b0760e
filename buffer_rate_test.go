package weir_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/store/memstore"
)

// A bufferLoad is replicas that always have items waiting.
type bufferLoad struct {
	rate, batch, writers int
	legs                 []time.Duration // to the store, for each replica
	sink                 time.Duration
	stalls               bool // now and then the sink or the store takes up to 120 ms more
	failing              bool // every other item fails
	length               time.Duration
}

func (l bufferLoad) drain(t *testing.T) (all []bufferCall, shares []int, takes int64) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, uint64(l.rate)))
	delay := func(usual time.Duration, odds int) time.Duration {
		mu.Lock()
		defer mu.Unlock()
		if l.stalls && random.IntN(odds) == 0 {
			return usual + time.Duration(random.Int64N(int64(120*time.Millisecond)))
		}
		return usual
	}
	st, links, sinks := memstore.New(nil), []*bufferLink{}, []*bufferSink{}
	for _, leg := range l.legs {
		link := &bufferLink{Store: st, leg: func() time.Duration { return delay(leg, 25) }}
		items := (l.rate*int(l.length/time.Second) + 2*l.batch) * 11 / 10
		config := bufferConfig(int64(l.rate), items)
		config.BatchSize, config.Writers, config.Keep = l.batch, l.writers, func(bufferEntry) bool { return true }
		buf := bufferNew(t, weir.New(link, nil), config)
		for range items {
			_ = buf.Put(t.Context(), bufferEntry{})
		}
		sink := &bufferSink{answer: func(_ context.Context, batch []bufferEntry) error {
			time.Sleep(delay(l.sink, max(l.rate/l.batch, 3)))
			errs := make([]error, len(batch))
			for i := 1; l.failing && i < len(batch); i += 2 {
				errs[i] = errors.New("busy")
			}
			return weir.ItemErrors(errs)
		}}
		links, sinks = append(links, link), append(sinks, sink.run(t, buf))
	}
	time.Sleep(l.length - 1)
	for i, sink := range sinks {
		calls := sink.seen()
		total, _ := bufferRates(calls)
		all, shares, takes = append(all, calls...), append(shares, total), takes+links[i].takes.Load()
	}
	slices.SortFunc(all, func(a, b bufferCall) int { return cmp.Compare(a.at, b.at) })
	return all, shares, takes
}

func bufferLegs(microseconds ...time.Duration) []time.Duration {
	for i := range microseconds {
		microseconds[i] *= time.Microsecond
	}
	return microseconds
}

func TestBufferHoldsItsRateAndNeverExceedsIt(t *testing.T) {
	const ms = time.Millisecond
	one, three := bufferLegs(0), bufferLegs(100, 250, 400)
	for name, load := range map[string]bufferLoad{
		"10 singly":                     {rate: 10, batch: 1, legs: one},
		"10 in batches":                 {rate: 10, batch: 5, legs: one},
		"2000 singly":                   {rate: 2000, batch: 1, legs: one},
		"2000 in batches":               {rate: 2000, batch: 100, legs: one},
		"50000 singly":                  {rate: 50_000, batch: 1, legs: bufferLegs(250), length: 2 * time.Second},
		"50000 in batches":              {rate: 50_000, batch: 500, legs: one, length: 2 * time.Second},
		"a rate that divides nothing":   {rate: 2999, batch: 7, legs: three},
		"replicas at 10":                {rate: 10, batch: 1, legs: three},
		"replicas at 2000":              {rate: 2000, batch: 1, legs: three},
		"replicas at 2000 in batches":   {rate: 2000, batch: 100, legs: three},
		"replicas at 50000":             {rate: 50_000, batch: 1, legs: three, length: 2 * time.Second},
		"replicas near and far":         {rate: 2000, batch: 1, legs: bufferLegs(50, 1000, 2500)},
		"a store 20 ms away":            {rate: 2000, batch: 1, legs: bufferLegs(10_000)},
		"a sink that barely keeps up":   {rate: 2000, batch: 1, legs: bufferLegs(250), sink: 475 * time.Microsecond},
		"a slow sink of batches":        {rate: 2000, batch: 100, legs: bufferLegs(250), sink: 48 * ms},
		"writers make up for the sink":  {rate: 2000, batch: 10, writers: 8, legs: bufferLegs(250), sink: 35 * ms},
		"replicas make up for the sink": {rate: 2000, batch: 1, legs: three, sink: ms},
		"retries are paced":             {rate: 2000, batch: 10, legs: three, failing: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				load.length = cmp.Or(load.length, 3*time.Second)
				calls, shares, takes := load.drain(t)
				total, peak := bufferRates(calls)
				seconds := int(load.length / time.Second)
				t.Logf("total %d, peak %d, shares %v, store calls %d", total, peak, shares, takes)
				if most := load.rate + load.batch + load.rate/100; peak > most {
					t.Errorf("the busiest second had %d items, want at most %d", peak, most)
				}
				if least := load.rate * seconds * 95 / 100; total < least {
					t.Errorf("%d items left in %v, want at least %d", total, load.length, least)
				}
				if least := total / len(shares) / 2; slices.Min(shares) < least {
					t.Errorf("the replicas' shares are %v, want at least %d for each", shares, least)
				}
				if most := int64(250 * seconds * len(shares)); takes > most {
					t.Errorf("the store was called %d times, want at most %d", takes, most)
				}
			})
		})
	}
}

func TestBufferDoesNotRushAfterAStall(t *testing.T) {
	for _, load := range []bufferLoad{
		{rate: 10, batch: 1, legs: bufferLegs(100)},
		{rate: 2000, batch: 1, legs: bufferLegs(100)},
		{rate: 2000, batch: 100, legs: bufferLegs(100)},
		{rate: 2000, batch: 20, writers: 4, legs: bufferLegs(100)},
		{rate: 2000, batch: 1, legs: bufferLegs(100, 100, 100)},
		{rate: 2000, batch: 20, legs: bufferLegs(100, 100, 100)},
		{rate: 2000, batch: 100, legs: bufferLegs(100, 100, 100)},
	} {
		t.Run(fmt.Sprintf("%d by %d on %d", load.rate, load.batch, len(load.legs)), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				load.stalls, load.length = true, 10*time.Second
				calls, _, _ := load.drain(t)
				total, peak := bufferRates(calls)
				t.Logf("total %d, peak %d", total, peak)
				if most := load.rate + load.batch + load.rate/100; peak > most || total < load.rate*5 {
					t.Errorf("the busiest second had %d items of %d, want at most %d of at least %d", peak, total, most, load.rate*5)
				}
			})
		})
	}
}

func TestBufferSavesNothingUpWhileIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(200, 10))
		sink := new(bufferSink).run(t, buf)
		bufferFill(t, buf, 0)
		time.Sleep(time.Minute)
		bufferFill(t, buf, 0, 0, 0)
		time.Sleep(time.Second)
		sink.want(t, bufferAt(0, 0), bufferAt(60_000, 0), bufferAt(60_005, 1), bufferAt(60_010, 2))
	})
}

func TestBufferKeepsEveryWarningThroughATenfoldSpike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate, capacity, batch = 2000, 1000, 50
		var (
			mu    sync.Mutex
			fates = map[int]string{}
		)
		ends := func(e bufferEntry, fate string) {
			mu.Lock()
			defer mu.Unlock()
			if fates[e.id] != "" || e.level >= bufferWarn && fate != "written" {
				t.Errorf("%+v was %q, and is now %s", e, fates[e.id], fate)
			}
			fates[e.id] = fate
		}
		config := bufferConfig(rate, capacity)
		config.BatchSize, config.OnDrop = batch, func(e bufferEntry, _ error) { ends(e, "evicted") }
		buf, flaky := bufferNew(t, nil, config), rand.New(rand.NewPCG(2, 2))
		sink := (&bufferSink{answer: func(_ context.Context, batch []bufferEntry) error {
			time.Sleep(5 * time.Millisecond)
			errs := make([]error, len(batch))
			for i, e := range batch {
				if flaky.IntN(20) == 0 {
					errs[i] = errors.New("busy")
				} else {
					ends(e, "written")
				}
			}
			return weir.ItemErrors(errs)
		}}).run(t, buf)

		sent, levels := 0, rand.New(rand.NewPCG(3, 3))
		for _, perMillisecond := range []int{2, 20, 20, 20, 2} {
			for range 1000 {
				for range perMillisecond {
					e := bufferEntry{id: sent, level: levels.IntN(2)}
					if levels.IntN(12) == 0 {
						e.level += bufferWarn
					}
					if sent++; buf.Put(t.Context(), e) != nil {
						ends(e, "refused")
					}
				}
				if depth := buf.Stats().Depth; depth > capacity {
					t.Fatalf("the buffer holds %d items", depth)
				}
				time.Sleep(time.Millisecond)
			}
		}
		if left, err := buf.Shutdown(t.Context()); left != nil || err != nil {
			t.Errorf("Shutdown left %d items: %v", len(left), err)
		}
		counts := map[string]int64{}
		for _, fate := range fates {
			counts[fate]++
		}
		s := buf.Stats()
		if len(fates) != sent || s.Written != counts["written"] || s.Evicted != counts["evicted"] || s.Refused != counts["refused"] || s.Evicted == 0 {
			t.Errorf("of %d items the fates are %v, and the buffer counts %+v", sent, counts, s)
		}
		if total, peak := bufferRates(sink.seen()); peak > rate+batch+rate/100 || total < 5*rate*95/100 {
			t.Errorf("the sink got %d items, and %d in its busiest second", total, peak)
		}
	})
}

func TestBufferMemoryStaysFlat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := bufferNew(t, nil, bufferConfig(1000, 1000))
		go buf.Run(t.Context(), func(context.Context, []bufferEntry) error { return nil }) //nolint:errcheck // it ends with the test
		id := 0
		spike := func(seconds int) int64 {
			for range seconds * 100 {
				for range 100 {
					id++ // each has a priority of its own, and evicts another
					_ = buf.Put(t.Context(), bufferEntry{level: id - 1e9})
				}
				time.Sleep(10 * time.Millisecond)
			}
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return int64(m.HeapAlloc)
		}
		if before, after := spike(1), spike(10); after-before > 1<<20 {
			t.Errorf("the heap grew from %d to %d bytes over 100,000 items", before, after)
		}
	})
}
