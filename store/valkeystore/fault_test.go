package valkeystore_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/valkeystore"
)

const defaultTimeout = 250 * time.Millisecond

func TestScriptFlushFailsNobody(t *testing.T) {
	server := valkeytest.Start(t, nil)
	l := startLoad(t, open(t, server.URL(), valkeystore.Options{}))
	for range 5 {
		check(t, server.Do("SCRIPT", "FLUSH").Error())
		l.progress()
	}
	if l.audit(); l.failed.Load() != 0 {
		t.Errorf("%d calls failed", l.failed.Load())
	}
}

func TestRestartWithAOFKeepsUsage(t *testing.T) {
	server := valkeytest.Start(t, &valkeytest.Options{Config: []string{"appendonly yes", "appendfsync always"}})
	l := startLoad(t, open(t, server.URL(), valkeystore.Options{Timeout: 2 * time.Second}))
	server.Kill()
	eventually(t, "calls fail", func() bool { return l.failed.Load() > 0 })
	check(t, server.Restart())
	l.audit()
}

func TestFrozenServerAnswersOnTimeAndChargesNobodyWhenItWakes(t *testing.T) {
	const (
		callers = 2000
		freeze  = 3 * time.Second
		slack   = 2 * time.Second // for a loaded machine, and less than the freeze
	)
	server := valkeytest.Start(t, nil)
	st, err := valkeystore.Open(server.URL(), nil)
	check(t, err)
	defer st.Close()
	limiter, limit := weir.New(st, nil), window(plenty)
	l := startLoad(t, st)
	used(t, limiter, limit, "late") // the script for a lone window is loaded

	check(t, server.Freeze())
	var (
		running       sync.WaitGroup
		asked, waited atomic.Int64
		thaw          = time.Now().Add(freeze)
	)
	for range callers {
		running.Go(func() {
			for start := time.Now(); start.Before(thaw); start = time.Now() {
				_, err := limiter.Allow(context.Background(), limit.Charge("late", 1))
				if took := time.Since(start); !errors.Is(err, store.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || took > defaultTimeout+slack {
					t.Errorf("after %v: %v", took, err)
					return
				}
				if asked.Add(1); !strings.Contains(err.Error(), "earlier call") {
					waited.Add(1)
				}
				time.Sleep(200 * time.Millisecond)
			}
		})
	}
	running.Wait()
	check(t, server.Thaw())

	l.audit()
	if got := used(t, limiter, limit, "late"); got != 0 {
		t.Errorf("callers who were told that the store was unavailable were charged %d", got)
	}
	if waited.Load() > callers+10 {
		t.Errorf("%d of %d calls waited for the timeout; the breaker should spare all but the first round and its probes", waited.Load(), asked.Load())
	}
}

func TestCommandThatArrivesPastItsDeadlineDoesNothing(t *testing.T) {
	server := valkeytest.Start(t, nil)
	client := newClient(t, valkey.ClientOption{InitAddress: []string{server.Addr}, PipelineMultiplex: -1, AlwaysPipelining: true})
	own := open(t, server.URL(), valkeystore.Options{Timeout: time.Second})
	wrapped := valkeystore.New(client, &valkeystore.Options{Timeout: time.Second})
	defer wrapped.Close()
	for _, st := range []store.Store{own, wrapped} {
		limiter := weir.New(st, nil)
		used(t, limiter, window(few), "k")
		before := calls(t, server, "evalsha")
		check(t, server.Freeze())
		_, err := limiter.Allow(t.Context(), window(few).Charge("k", 1))
		if check(t, server.Thaw()); !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), "timeout of 1s") {
			t.Fatalf("on a frozen server: %v", err)
		}
		eventually(t, "the command has run", func() bool { return calls(t, server, "evalsha") > before })
		if got := used(t, limiter, window(few), "k"); got != 0 {
			t.Errorf("it charged %d", got)
		}
	}
}

func TestDroppedReplyKeepsTheChargeAndItsRetryIsFree(t *testing.T) {
	p := startProxy(t, valkeytest.Start(t, nil).Addr)
	limiter, limit := weir.New(open(t, p.addr, valkeystore.Options{}), nil), log(100)
	request := func(id string) weir.Request {
		return weir.Request{Charges: []policy.Charge{limit.Charge("k", 10)}, Idempotency: weir.Idempotency{Key: id, Caller: "c"}}
	}
	d, err := limiter.Decide(t.Context(), request("loads the scripts"))
	check(t, err)
	check(t, limiter.Refund(t.Context(), d.Receipt()))

	p.drops.Store(1)
	if _, err := limiter.Decide(t.Context(), request("transfer")); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("with the reply lost: %v", err)
	}
	if got := used(t, limiter, limit, "k"); got != 10 {
		t.Errorf("%d is used, want the one charge of 10", got)
	}
	d, err = limiter.Decide(t.Context(), request("transfer"))
	if check(t, err); !d.Allowed || !d.Replayed || used(t, limiter, limit, "k") != 10 {
		t.Errorf("the retry was charged again: %+v", d)
	}

	d, err = limiter.Decide(t.Context(), request("refunded"))
	check(t, err)
	p.drops.Store(1)
	if err := limiter.Refund(t.Context(), d.Receipt()); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("with the refund's reply lost: %v", err)
	}
	check(t, limiter.Refund(t.Context(), d.Receipt()))
	if got := used(t, limiter, limit, "k"); got != 10 {
		t.Errorf("%d is used after a repeated refund, want 10", got)
	}
}

func TestDroppedRepliesUnderLoadAdmitNoMore(t *testing.T) {
	p := startProxy(t, valkeytest.Start(t, nil).Addr)
	l := startLoad(t, open(t, p.addr, valkeystore.Options{}))
	for l.failed.Load() == 0 {
		p.drops.Store(2)
		l.progress()
	}
	l.audit()
}

// A resender does what a client with a ConnLifetime may: it runs a command twice.
type resender struct{ valkey.Client }

func (r resender) Do(ctx context.Context, command valkey.Completed) valkey.ValkeyResult {
	r.Client.Do(ctx, command.Pin())
	return r.Client.Do(ctx, command.Pin())
}

func TestClientThatResendsChargesOnce(t *testing.T) {
	server := valkeytest.Start(t, nil)
	for name, client := range map[string]valkey.Client{
		"always":       resender{newClient(t, valkey.ClientOption{InitAddress: []string{server.Addr}})},
		"ConnLifetime": newClient(t, valkey.ClientOption{InitAddress: []string{server.Addr}, ConnLifetime: 20 * time.Millisecond}),
	} {
		t.Run(name, func(t *testing.T) {
			st := valkeystore.New(client, &valkeystore.Options{Prefix: name, Timeout: patient})
			t.Cleanup(func() { st.Close() })
			l := startLoad(t, st)
			l.progress()
			l.audit()
		})
	}
}

func TestFullServerRefusesUpFront(t *testing.T) {
	server := valkeytest.Start(t, nil)
	l := startLoad(t, open(t, server.URL(), valkeystore.Options{}))
	check(t, server.Do("CONFIG", "SET", "maxmemory", "1").Error())
	_, err := l.limiter.Allow(t.Context(), window(few).Charge("new", 1), log(few).Charge("new", 1))
	if !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("on a full server: %v", err)
	}
	eventually(t, "calls fail", func() bool { return l.failed.Load() > 0 })
	check(t, server.Do("CONFIG", "SET", "maxmemory", "0").Error())
	l.audit()
	if got := used(t, l.limiter, window(plenty), "busy"); got != l.admitted.Load() || used(t, l.limiter, window(few), "new") != 0 {
		t.Errorf("%d is used after %d admissions: a refused script wrote", got, l.admitted.Load())
	}
}

func TestOpenSucceedsWhileTheServerIsDown(t *testing.T) {
	server := valkeytest.Start(t, nil)
	server.Kill()
	st := open(t, server.URL(), valkeystore.Options{})
	for rule, allowed := range map[weir.FailureRule]int{weir.FailDeny: 0, weir.FailAllow: 5, weir.FailLocal: 2} {
		limiter, got := weir.New(st, &weir.Options{OnStoreFailure: rule}), 0
		for range 5 {
			d, err := limiter.Allow(t.Context(), window(2).Charge("k", 1))
			if !d.Degraded || errors.Is(err, store.ErrUnavailable) != (rule == weir.FailDeny) {
				t.Errorf("%v: degraded = %v, err = %v", rule, d.Degraded, err)
			}
			if d.Allowed {
				got++
			}
		}
		if got != allowed {
			t.Errorf("%v admitted %d, want %d", rule, got, allowed)
		}
	}
	check(t, server.Restart())
	if got := used(t, weir.New(st, nil), window(2), "k"); got != 0 {
		t.Errorf("%d is used on the server", got)
	}
}

func TestMovedHostNameIsFollowedToTheNewPrimary(t *testing.T) {
	old, next := valkeytest.Start(t, nil), valkeytest.Start(t, nil)
	p := startProxy(t, old.Addr)
	limiter := weir.New(open(t, p.addr, valkeystore.Options{}), nil)
	admit(t, limiter, window(few).Charge("k", 1))
	p.target.Store(&next.Addr)
	check(t, old.Do(append([]string{"REPLICAOF"}, strings.Split(next.Addr, ":")...)...).Error())
	for i := 0; ; i++ {
		if _, err := limiter.Allow(t.Context(), window(few).Charge(strconv.Itoa(i), 1)); err == nil {
			break
		} else if i > 0 || !strings.Contains(err.Error(), "READONLY") {
			t.Fatalf("call %d: %v", i, err)
		}
	}
}
