package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// An answer is one response of the bank.
type answer struct {
	status     int
	retryAfter time.Duration
	Detail     string      `json:"detail"`
	Limits     []allowance `json:"limits"`
}

func (a answer) String() string {
	text := strconv.Itoa(a.status)
	if a.status != http.StatusTooManyRequests {
		return strings.TrimSpace(text + " " + a.Detail)
	}
	for _, l := range a.Limits {
		text += fmt.Sprintf(" %s has %s left;", l.Name, l.Remaining)
	}
	wait := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(a.retryAfter.String())
	return text + " retry in " + wait
}

// tally counts answers by status, as in "20 × 200, 20 × 429".
func tally(answers []answer) string {
	counts := map[int]int{}
	for _, a := range answers {
		counts[a.status]++
	}
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d × %d", counts[status], status))
	}
	return strings.Join(parts, ", ")
}

func (t *tour) send(via http.RoundTripper, method, url, customer, body string) (a answer, err error) {
	if t.err != nil {
		return a, t.err
	}
	r, err := http.NewRequestWithContext(t.ctx, method, url, strings.NewReader(body))
	if err != nil {
		return a, err
	}
	r.Header.Set("Authorization", "Bearer "+customer)
	r.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Transport: via}).Do(r)
	if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")) // 0 if there is none
	a.status, a.retryAfter = resp.StatusCode, time.Duration(seconds)*time.Second
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return a, err
	}
	return a, json.Unmarshal(data, &a)
}

func (t *tour) pay(url, customer, to, amount string) (a answer) {
	a, t.err = t.send(t.base, http.MethodPost, url, customer, fmt.Sprintf(`{"to":%q,"amount":%q}`, to, amount))
	return a
}

// left asks the bank what remains of a customer's EFTs.
func (t *tour) left(bank, customer string) string {
	var a answer
	a, t.err = t.send(t.base, http.MethodGet, bank+"/limits", customer, "")
	remaining := map[string]json.Number{}
	for _, l := range a.Limits {
		remaining[l.Name] = l.Remaining
	}
	return fmt.Sprintf("%s EFTs today, %s TL this month", remaining[eftCount], remaining[monthlyAmount])
}

// flood sends n requests at once through a client. It returns every status that
// crossed the wire, so a client that hides a 429 by retrying is found out.
func (t *tour) flood(url, customer string, n int, client func(wire http.RoundTripper) http.RoundTripper) []answer {
	wire := &tap{base: t.base}
	via, errs := client(wire), make([]error, n)
	var senders sync.WaitGroup
	for i := range n {
		senders.Go(func() { _, errs[i] = t.send(via, http.MethodGet, url, customer, "") })
	}
	senders.Wait()
	t.err = cmp.Or(errs...)
	return wire.answers
}

// A tap notes the status of each response.
type tap struct {
	base    http.RoundTripper
	mu      sync.Mutex
	answers []answer
}

func (t *tap) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.base.RoundTrip(r)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.answers = append(t.answers, answer{status: resp.StatusCode})
	}
	return resp, err
}

// A clock shows a time that the tour has set, standing still or running on.
type clock struct {
	midnight time.Time
	mu       sync.Mutex
	at       time.Time
	since    time.Time // when it began to run, or zero
}

func newClock(zone *time.Location) *clock {
	midnight := time.Date(2026, time.March, 30, 0, 0, 0, 0, zone)
	return &clock{midnight: midnight, at: midnight}
}

func (c *clock) set(afterMidnight time.Duration, running bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at, c.since = c.midnight.Add(afterMidnight), time.Time{}
	if running {
		c.since = time.Now()
	}
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.since.IsZero() {
		return c.at
	}
	return c.at.Add(time.Since(c.since))
}
