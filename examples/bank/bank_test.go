package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirkit/weir/store/memstore"
)

var frameworks = []string{"nethttp", "gin", "echo"}

// A caller sends requests to some replicas of a bank.
type caller struct {
	*testing.T
	client *http.Client
	urls   []string
}

func newCaller(t *testing.T, urls ...string) caller {
	connections := &http.Transport{MaxIdleConnsPerHost: 1000}
	t.Cleanup(connections.CloseIdleConnections)
	return caller{t, &http.Client{Transport: connections, Timeout: time.Minute}, urls}
}

// onEachFramework starts a bank whose clock stands at noon.
func onEachFramework(t *testing.T, test func(caller, *clock)) {
	for _, framework := range frameworks {
		t.Run(framework, func(t *testing.T) {
			l, err := defaultLimits()
			if err != nil {
				t.Fatal(err)
			}
			clock := newClock(l(eftCount, "").Period().Zone())
			clock.set(12*time.Hour, false)
			s, err := start(settings{addr: "127.0.0.1:0", framework: framework}, memstore.New(&memstore.Options{Now: clock.now}), l, noInstruments())
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = s.stop() })
			test(newCaller(t, s.url), clock)
		})
	}
}

// An order is a request. It is a POST if it has a body.
type order struct{ path, customer, body, key string }

func payment(path, customer, amount string) order {
	return order{path: path, customer: customer, body: fmt.Sprintf(`{"to":"TR33","amount":%q}`, amount)}
}

func (o order) withKey(key string) order {
	o.key = key
	return o
}

func (c caller) send(replica int, o order) (status int, body string) {
	c.Helper()
	method := http.MethodGet
	if o.body != "" {
		method = http.MethodPost
	}
	r, _ := http.NewRequest(method, c.urls[replica%len(c.urls)]+o.path, strings.NewReader(o.body))
	r.Header = http.Header{"Authorization": {"Bearer " + o.customer}, "Content-Type": {"application/json"}, "Idempotency-Key": {o.key}}
	resp, err := c.client.Do(r)
	if err != nil {
		c.Error(err)
		return 0, ""
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	if !json.Valid(data) || !strings.HasSuffix(resp.Header.Get("Content-Type"), "json") {
		c.Errorf("%s answered %d with %q, which is not JSON", o.path, resp.StatusCode, data)
	}
	return resp.StatusCode, string(data)
}

func (c caller) want(o order, status int, text string) string {
	c.Helper()
	got, body := c.send(0, o)
	if got != status || !strings.Contains(body, text) {
		c.Errorf("%v: got %d %s; want %d with %s", o, got, body, status, text)
	}
	return body
}

func (c caller) wantLeft(customer, limit, quota, remaining string) {
	c.Helper()
	c.want(order{path: "/limits", customer: customer}, 200, fmt.Sprintf(`{"name":%q,"quota":%s,"remaining":%s,`, limit, quota, remaining))
}

// storm sends n copies of an order at once, spread over the replicas. It counts
// the statuses, and the distinct bodies of the successes.
func (c caller) storm(n int, o order) (statuses map[int]int, transfers int) {
	return c.stormOf(n, func(i int) (int, string) { return c.send(i, o) })
}

func (c caller) stormOf(n int, send func(i int) (status int, body string)) (statuses map[int]int, transfers int) {
	statuses, bodies := map[int]int{}, map[string]bool{}
	var mu sync.Mutex
	var senders sync.WaitGroup
	gate := make(chan struct{})
	for i := range n {
		senders.Go(func() {
			<-gate
			status, body := send(i)
			mu.Lock()
			defer mu.Unlock()
			if statuses[status]++; status == http.StatusOK {
				bodies[body] = true
			}
		})
	}
	close(gate)
	senders.Wait()
	return statuses, len(bodies)
}

func TestAThousandEFTsAtOnceAdmitFive(t *testing.T) {
	onEachFramework(t, func(c caller, _ *clock) {
		if statuses, transfers := c.storm(1000, payment("/eft", "ada", "250.00")); !maps.Equal(statuses, map[int]int{200: 5, 429: 995}) || transfers != 5 {
			c.Errorf("%d transfers, and the statuses %v", transfers, statuses)
		}
		c.wantLeft("ada", monthlyAmount, "300000.00", "298750.00")
	})
}

func TestTheBanksLimits(t *testing.T) {
	onEachFramework(t, func(c caller, clock *clock) {
		c.want(payment("/eft", "", "1"), 401, "Bearer")
		c.want(order{path: "/nowhere", customer: "ada"}, 404, "POST /eft")
		c.want(payment("/eft/", "ada", "1"), 404, "POST /eft")
		c.want(payment("/eft", "ada", "1.234,56"), 400, "plain decimal")
		c.want(payment("/eft", "ada", "0"), 422, "more than 0")
		c.want(order{path: "/eft", customer: "ada", body: `{"to":"","amount":5}`}, 422, "must name an account")
		c.want(payment("/instant", "ada", "100.01"), 422, "can never fit")
		c.wantLeft("ada", eftCount, "5", "5")
		c.wantLeft("gold-ada", eftCount, "20", "20")

		c.want(payment("/eft", "ada", "299950"), 200, `"amount":"299950.00"`)
		c.want(payment("/instant", "ada", "50.01"), 429, `["monthly-amount"]`)
		c.want(payment("/instant", "ada", "50"), 200, `"kind":"instant"`)
		c.wantLeft("ada", instantAmount, "100.00", "50.00")

		dashboardOf := order{path: "/dashboard", customer: "ada"}
		clock.set(13*time.Hour-time.Second, false)
		if statuses, _ := c.storm(21, dashboardOf); statuses[200] != 20 {
			c.Errorf("the dashboard answered %v", statuses)
		}
		clock.set(13*time.Hour, false)
		c.wantLeft("ada", dashboard, "20", "20")

		clock.set(24*time.Hour, false) // midnight in Istanbul, not in UTC
		c.wantLeft("ada", eftCount, "5", "5")
		c.wantLeft("ada", monthlyAmount, "300000.00", "0.00")
	})
}

func TestARepeatedTransferIsMadeAndChargedOnce(t *testing.T) {
	onEachFramework(t, func(c caller, clock *clock) {
		rent := payment("/eft", "ada", "250.00").withKey("rent")
		if statuses, transfers := c.storm(50, rent); statuses[200] != 50 || transfers != 1 {
			c.Errorf("%d transfers, and the statuses %v", transfers, statuses)
		}
		first := c.want(rent, 200, "")
		if other := c.want(payment("/eft", "bob", "250.00").withKey("rent"), 200, ""); other == first {
			c.Error("two customers share a transfer")
		}
		for _, at := range []time.Duration{13 * time.Hour, 25 * time.Hour, 37 * time.Hour} {
			clock.set(at, false)
			c.want(payment("/eft", "ada", "900.00").withKey("rent"), 422, "already used")
			c.want(rent, 200, first)
			c.wantLeft("ada", monthlyAmount, "300000.00", "299750.00")
		}
	})
}
