// This program writes the traffic behind the figures of docs/algorithms.md, as
// CSV. It writes the same rows on every run.
package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

func main() {
	start := time.Date(2026, time.March, 10, 12, 0, 0, 0, time.UTC)
	random := rand.NewPCG(2026, 310)
	// send spreads n requests over a span, each at a random moment of its share.
	send := func(key string, n int, from, span time.Duration) {
		share := span / time.Duration(n)
		for i := range n {
			at := from + time.Duration(i)*share + time.Duration(random.Uint64()%uint64(share))
			fmt.Printf("%s,%s\n", start.Add(at).Format("2006-01-02T15:04:05.000Z"), key)
		}
	}

	fmt.Println("time,key")
	// A page that makes 10 calls at once, every 20 seconds: half the quota.
	for at := time.Duration(0); at < 10*time.Minute; at += 20 * time.Second {
		send("browser", 10, at, 500*time.Millisecond)
	}
	// A spike over the turn of a minute, a rest, and then three times the quota.
	send("scraper", 150, 110*time.Second, 20*time.Second)
	send("scraper", 720, 5*time.Minute, 4*time.Minute)
}
