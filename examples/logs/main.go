// Logs runs an ingest service in front of a stand-in for Elasticsearch, and sends
// it the same tenfold spike twice: through a token bucket, and through a leaky
// bucket's buffer. It prints what Elasticsearch saw, in about 12 seconds.
//
// service.go is the part to copy.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"strings"
	"time"
)

const (
	usualRate = 1000 // entries a second
	esRate    = 2500
	rowLength = 500 * time.Millisecond
)

// A phase is a stretch of traffic at one rate.
type phase struct {
	perSecond int
	length    time.Duration
}

func main() {
	fmt.Printf("%d entries a second, then %d for two seconds. Both buckets allow %d a second; Elasticsearch can index %d.\n",
		usualRate, 10*usualRate, writeRate, esRate)
	traffic := []phase{{usualRate, time.Second}, {10 * usualRate, 2 * time.Second}, {usualRate, 2500 * time.Millisecond}}
	for _, way := range []struct {
		title string
		shape func(context.Context, elasticsearch) (shaper, error)
	}{{"Token bucket", newTokenBucket}, {"Leaky bucket", newLeakyBucket}} {
		r, err := measure(context.Background(), way.shape, esRate, traffic)
		if err != nil {
			log.Fatal(err)
		}
		r.print(os.Stdout, way.title)
	}
}

type result struct {
	slots         []slot
	sent, indexed map[slog.Level]int
}

// measure starts both servers on loopback, and sends the traffic through them.
func measure(ctx context.Context, shape func(context.Context, elasticsearch) (shaper, error), esRate int64, traffic []phase) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	es := newStandIn(esRate)
	esServer := httptest.NewServer(es)
	defer esServer.Close()
	s, err := shape(ctx, elasticsearch{esServer.URL})
	if err != nil {
		return result{}, err
	}
	service := httptest.NewServer(ingest(s))
	defer service.Close()

	sent, err := send(ctx, service.URL, traffic)
	if err == nil {
		err = s.shutdown(ctx)
	}
	es.mu.Lock()
	defer es.mu.Unlock()
	return result{es.slots, sent, es.indexed}, err
}

// send posts the entries that are due every 10 ms. Of each hundred, about 2 are
// errors, 6 warnings, 52 information and 40 debugging.
func send(ctx context.Context, url string, traffic []phase) (map[slog.Level]int, error) {
	const tick = 10 * time.Millisecond
	sent, random, due := map[slog.Level]int{}, rand.New(rand.NewPCG(1, 1)), time.Now()
	for _, p := range traffic {
		for range p.length / tick {
			entries := make([]entry, p.perSecond/int(time.Second/tick))
			for i := range entries {
				level := slog.LevelDebug
				switch n := random.IntN(100); {
				case n < 2:
					level = slog.LevelError
				case n < 8:
					level = slog.LevelWarn
				case n < 60:
					level = slog.LevelInfo
				}
				entries[i] = entry{level, "something happened"}
				sent[level]++
			}
			body, err := json.Marshal(entries)
			if err == nil {
				err = post(ctx, url, "application/json", bytes.NewBuffer(body), new(struct{}))
			}
			if err != nil {
				return nil, err
			}
			due = due.Add(tick)
			time.Sleep(time.Until(due))
		}
	}
	return sent, nil
}

func (r result) print(w io.Writer, title string) {
	const perRow, perMark = int(time.Second / rowLength), 125
	fmt.Fprintf(w, "\n%s: writes a second (# indexed, x refused by Elasticsearch)\n", title)
	for i, s := range r.slots {
		writes, refused := s.writes*perRow, s.refused*perRow
		bar := strings.Repeat("#", (writes-refused+perMark/2)/perMark) + strings.Repeat("x", (refused+perMark-1)/perMark)
		fmt.Fprintf(w, "%5.1f s %6d %s\n", (time.Duration(i) * rowLength).Seconds(), writes, bar)
	}
	fmt.Fprintf(w, "\n  level    sent   kept   shed\n")
	for _, level := range []slog.Level{slog.LevelError, slog.LevelWarn, slog.LevelInfo, slog.LevelDebug} {
		fmt.Fprintf(w, "  %-6s %6d %6d %6d\n", level, r.sent[level], r.indexed[level], r.sent[level]-r.indexed[level])
	}
}
