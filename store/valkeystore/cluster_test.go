package valkeystore_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/valkeystore"
)

// tag is the documented way from a user's key to the names on the server.
func tag(key string) string { return fmt.Sprintf("{%.16x}", sha256.Sum256([]byte(key))) }

// home returns the slot of a key, and the node that it starts on.
func home(t *testing.T, c *valkeytest.Cluster, key string) (slot, node int) {
	n, err := c.Nodes[0].Do("CLUSTER", "KEYSLOT", tag(key)).AsInt64()
	check(t, err)
	return int(n), int(3*n+2) / 16384
}

func keyOn(t *testing.T, c *valkeytest.Cluster, node int) string {
	for i := 0; ; i++ {
		if _, n := home(t, c, strconv.Itoa(i)); n == node {
			return strconv.Itoa(i)
		}
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := valkeytest.StartCluster(t, nil)
	t.Run("RacesAcrossSlotsLeaveNothingHalfTaken", func(t *testing.T) { raceAcrossSlots(t, c) })
	t.Run("FailureInALaterSlotGivesBackTheEarlier", func(t *testing.T) { failInLaterSlot(t, c) })
	t.Run("CloseLeavesNothingHalfTaken", func(t *testing.T) { closeBetweenSlots(t, c) })
	t.Run("WaitsForTheReplicasOfEachNode", func(t *testing.T) { waitOnEachNode(t, c) })
	t.Run("FrozenNodeLeavesTheOthersWorking", func(t *testing.T) { freezeOneNode(t, c) })
	t.Run("SlotMigrationLosesNothing", func(t *testing.T) { migrateSlots(t, c) })
}

func raceAcrossSlots(t *testing.T, c *valkeytest.Cluster) {
	limiter := weir.New(open(t, c.URL(), valkeystore.Options{Prefix: t.Name()}), nil)
	own, shared := keyOn(t, c, 0), keyOn(t, c, 1)
	var (
		admitted atomic.Int64
		running  sync.WaitGroup
	)
	for i := range 200 {
		running.Go(func() {
			d, err := limiter.Decide(t.Context(), weir.Request{
				Charges:     []policy.Charge{log(plenty).Charge(own, 3), window(few).Charge(shared, 1)},
				Idempotency: weir.Idempotency{Key: strconv.Itoa(i), Caller: "c"},
			})
			if err != nil {
				t.Error(err)
			} else if d.Allowed {
				admitted.Add(1)
			} else if d.RetryAfter == 0 || d.Usage(1).Remaining != 0 {
				t.Errorf("a refusal says %v and %+v", d.RetryAfter, d.Usage(1))
			}
		})
	}
	running.Wait()
	if got := used(t, limiter, log(plenty), own); admitted.Load() != few || got != 3*few {
		t.Errorf("%d were admitted and the log has %d, want %d and %d", admitted.Load(), got, few, 3*few)
	}
}

func failInLaterSlot(t *testing.T, c *valkeytest.Cluster) {
	limiter := weir.New(open(t, c.URL(), valkeystore.Options{Prefix: t.Name()}), nil)
	first, second := keyOn(t, c, 0), keyOn(t, c, 1)
	places, pace := policy.Concurrency("places", 1), policy.LeakyBucket("pace", 1, time.Hour)
	request := weir.Request{
		Charges:     []policy.Charge{log(few).Charge(first, 3), places.Charge(first, 1), pace.Charge(first, 1), window(few).Charge(second, 1)},
		Idempotency: weir.Idempotency{Key: "transfer", Caller: "c"},
	}
	check(t, c.Nodes[1].Do("ACL", "SETUSER", "default", "-set").Error()) // it can be asked, and not charged
	_, err := limiter.Decide(t.Context(), request)
	if check(t, c.Nodes[1].Do("ACL", "SETUSER", "default", "+set").Error()); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("with a node that cannot write: %v", err)
	}
	if got := used(t, limiter, log(few), first); got != 0 {
		t.Errorf("the log still has %d", got)
	}
	d, err := limiter.Decide(t.Context(), request)
	if check(t, err); !d.Allowed || d.Replayed {
		t.Errorf("the lease, the pace or the idempotency record was not given back: %+v", d)
	}
	check(t, limiter.Refund(t.Context(), d.Receipt()))
}

func closeBetweenSlots(t *testing.T, c *valkeytest.Cluster) {
	st := open(t, c.URL(), valkeystore.Options{Prefix: t.Name()})
	limiter, keys := weir.New(st, nil), []string{keyOn(t, c, 0), keyOn(t, c, 1)}
	var (
		admitted atomic.Int64
		running  sync.WaitGroup
	)
	for range 50 {
		running.Go(func() {
			for {
				if _, err := limiter.Allow(t.Context(), window(plenty).Charge(keys[0], 1), window(plenty).Charge(keys[1], 1)); err != nil {
					return
				}
				admitted.Add(1)
			}
		})
	}
	eventually(t, "the load is admitted", func() bool { return admitted.Load() > 200 })
	check(t, st.Close())
	running.Wait()
	after := weir.New(open(t, c.URL(), valkeystore.Options{Prefix: t.Name()}), nil)
	for _, key := range keys {
		if got := used(t, after, window(plenty), key); got != admitted.Load() {
			t.Errorf("%d is used after %d admissions", got, admitted.Load())
		}
	}
}

func waitOnEachNode(t *testing.T, c *valkeytest.Cluster) {
	limiter := weir.New(open(t, c.URL(), valkeystore.Options{Prefix: t.Name(), Replicas: 1, Timeout: 2 * time.Second}), nil)
	key := keyOn(t, c, 1)
	used(t, limiter, log(few), key)
	if _, err := limiter.Allow(t.Context(), log(few).Charge(key, 1)); !strings.Contains(fmt.Sprint(err), "too few replicas") {
		t.Errorf("on a node with no replica: %v", err)
	}
	if got := used(t, limiter, log(few), key); got != 0 {
		t.Errorf("%d was not given back", got)
	}
}

func freezeOneNode(t *testing.T, c *valkeytest.Cluster) {
	limiter := weir.New(open(t, c.URL(), valkeystore.Options{Prefix: t.Name(), Timeout: time.Second}), nil)
	healthy, frozen := keyOn(t, c, 0), keyOn(t, c, 2)
	for range 50 { // time to learn the layout
		used(t, limiter, window(plenty), frozen)
	}
	check(t, c.Nodes[2].Freeze())
	defer c.Nodes[2].Thaw() //nolint:errcheck // for a test that has already failed
	var running sync.WaitGroup
	for i := range 4 {
		running.Go(func() {
			time.Sleep(time.Duration(i) * 100 * time.Millisecond) // so that they are separate batches
			eventually(t, "the breaker opens", func() bool {
				_, err := limiter.Allow(t.Context(), window(plenty).Charge(frozen, 1))
				return strings.Contains(fmt.Sprint(err), "earlier call")
			})
		})
	}
	running.Wait()
	if _, err := limiter.Allow(t.Context(), window(plenty).Charge(healthy, 1)); strings.Contains(fmt.Sprint(err), "earlier call") {
		t.Errorf("on a healthy node: %v", err)
	}
	used(t, limiter, window(plenty), healthy) // it answers while the other is still frozen
	check(t, c.Nodes[2].Thaw())
	if got := used(t, limiter, window(plenty), frozen); got != 0 {
		t.Errorf("the node charged %d when it woke", got)
	}
}

func migrateSlots(t *testing.T, c *valkeytest.Cluster) {
	l := startLoad(t, open(t, c.URL(), valkeystore.Options{Prefix: t.Name()}))
	for _, key := range []string{"busy", "poor"} {
		slot, node := home(t, c, key)
		check(t, c.Migrate(slot, c.Nodes[node], c.Nodes[(node+1)%3], func() { time.Sleep(30 * time.Millisecond) }))
		l.progress()
	}
	if l.audit(); l.failed.Load() != 0 {
		t.Errorf("%d calls failed, though the migration was shorter than their timeout", l.failed.Load())
	}
}
