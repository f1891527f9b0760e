package bench

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/store/valkeystore"
)

const drainSpike = 5 * time.Second

// BenchmarkBufferDrainX10 offers ten times the rate for five seconds, so its ns/op
// means nothing. Run it with -benchtime 1x, and read:
//
//	%rate      what the sinks got, of what the rate allows; the aim is 95 or more
//	peak/s     the items in the busiest second
//	bound/s    the most that may be: the rate, one batch and 10 ms' worth
//	lost       accepted items that were to be kept, and were shed
//	heap-KiB   the growth of the live heap over the second half
func BenchmarkBufferDrainX10(b *testing.B) {
	for _, where := range []string{"memory", "valkey-3-replicas"} {
		for _, c := range []struct{ rate, batch int }{{10, 1}, {10, 5}, {2000, 1}, {2000, 100}, {50_000, 1}, {50_000, 500}} {
			b.Run(fmt.Sprintf("%s/rate=%d/batch=%d", where, c.rate, c.batch), func(b *testing.B) {
				stores := []store.Store{memstore.New(nil)}
				if where != "memory" {
					stores = drainReplicas(b, 3)
				}
				for b.Loop() {
					drainUnderSpike(b, stores, c.rate, c.batch)
				}
			})
		}
	}
}

func drainReplicas(b *testing.B, n int) (stores []store.Store) {
	server := valkeytest.Start(b, nil)
	for range n {
		st, err := valkeystore.Open(server.URL(), nil)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = st.Close() })
		if _, err := weir.New(st, nil).Allow(b.Context(), policy.LeakyBucket("connect", 1, time.Second).Charge("k", 0)); err != nil {
			b.Fatal(err)
		}
		stores = append(stores, st)
	}
	return stores
}

// A drainWrite is one call of a sink.
type drainWrite struct {
	at          time.Duration
	items, kept int
}

// drainUnderSpike's items are their own levels: one in 20 is 0, and is kept.
func drainUnderSpike(b *testing.B, stores []store.Store, rate, batch int) {
	var (
		mu      sync.Mutex
		writes  = make([]drainWrite, 0, rate/batch*int(drainSpike/time.Second+2))
		buffers []*weir.Buffer[int]
		drains  sync.WaitGroup
		start   = time.Now()
	)
	sink := func(_ context.Context, levels []int) error {
		w := drainWrite{at: time.Since(start), items: len(levels)}
		for w.kept < len(levels) && levels[w.kept] == 0 {
			w.kept++
		}
		mu.Lock()
		defer mu.Unlock()
		writes = append(writes, w)
		return nil
	}
	for _, st := range stores {
		buf, err := weir.NewBuffer(weir.New(st, nil), weir.BufferConfig[int]{
			Drain: policy.LeakyBucket("writes", int64(rate), time.Second), Key: start.String(),
			Capacity: max(rate/5, 20), BatchSize: batch,
			Priority: func(level int) int { return -level },
			Keep:     func(level int) bool { return level == 0 },
		})
		if err != nil {
			b.Fatal(err)
		}
		buffers = append(buffers, buf)
		drains.Go(func() { _ = buf.Run(b.Context(), sink) })
	}

	ended, cancel := context.WithCancel(b.Context())
	cancel()
	var sent, lost int
	offerUntil := func(end time.Duration) (heap float64) {
		for now := time.Since(start); now < end; now = time.Since(start) {
			for due := int(now.Seconds()*float64(10*rate)) + batch*len(buffers); sent < due; sent++ {
				level := min(sent%20, 1+sent%2)
				if buffers[sent%len(buffers)].Put(ended, level) == nil && level == 0 {
					lost++ // until it is seen again
				}
			}
			time.Sleep(time.Millisecond)
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	before, after := offerUntil(drainSpike/2), offerUntil(drainSpike)
	for _, buf := range buffers {
		left, _ := buf.Shutdown(ended)
		lost -= len(slices.DeleteFunc(left, func(level int) bool { return level != 0 }))
	}
	drains.Wait()

	slices.SortFunc(writes, func(a, b drainWrite) int { return cmp.Compare(a.at, b.at) })
	var total, first, window, peak int
	for _, w := range writes {
		if lost -= w.kept; w.at < drainSpike {
			total += w.items
		}
		for window += w.items; w.at-writes[first].at >= time.Second; first++ {
			window -= writes[first].items
		}
		peak = max(peak, window)
	}
	b.ReportMetric(100*float64(total)/(float64(rate)*drainSpike.Seconds()), "%rate")
	b.ReportMetric(float64(peak), "peak/s")
	b.ReportMetric(float64(rate+batch+rate/100), "bound/s")
	b.ReportMetric(float64(lost), "lost")
	b.ReportMetric((after-before)/1024, "heap-KiB")
}
