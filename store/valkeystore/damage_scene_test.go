package valkeystore_test

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/store/valkeystore"
)

// A scene is a server that holds the fixture, with one value damaged.
type scene struct {
	clock   clock
	server  commander
	store   *valkeystore.Store
	fixture contents
	refunds []*store.Settlement
}

// A session spares each command a new connection.
type session struct{ client valkey.Client }

func (s session) Do(command ...string) valkey.ValkeyResult {
	return s.client.Do(context.Background(), s.client.B().Arbitrary(command...).Build())
}

func newScene(t *testing.T) *scene {
	server := valkeytest.Start(t, nil)
	client := newClient(t, valkey.ClientOption{InitAddress: []string{server.Addr}})
	s := &scene{server: session{client}, fixture: readFixture(t)}
	s.refunds = writeEverything(t, memstore.New(&memstore.Options{Now: s.clock.now}), &s.clock)
	s.store = open(t, server.URL(), valkeystore.Options{Now: s.clock.now})
	check(t, s.store.Swap(t.Context(), &store.Swap{Key: "connect"}))
	return s
}

// A step is one operation. It returns its answer.
type step func(*testing.T, *scene) (any, error)

// A damage changes the bytes of a value, or of a list's first element.
type damage func([]byte) []byte

func taking(take store.Take) step {
	return func(t *testing.T, s *scene) (any, error) {
		take := take
		take.Results = make([]store.Result, len(take.Charges))
		return take.Results, s.store.Take(t.Context(), &take)
	}
}

func refunding(attempt int) step {
	return func(t *testing.T, s *scene) (any, error) { return nil, s.store.Settle(t.Context(), s.refunds[attempt]) }
}

// bystanders are charges like those of the fixture, on another key.
func bystanders() []policy.Charge {
	charges := everyAlgorithm()
	for i := range charges {
		charges[i].Key = "bystander"
	}
	return charges
}

// damaged returns the fixture with a damage done to the key whose name holds part,
// and that name.
func (s *scene) damaged(t *testing.T, part string, d damage) (contents, string) {
	names := slices.Sorted(maps.Keys(s.fixture))
	name := names[slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, part) })]
	value, err := hex.DecodeString(s.fixture[name][0])
	check(t, err)
	all := maps.Clone(s.fixture)
	all[name] = []string{hex.EncodeToString(d(value))}
	return all, name
}

// play runs steps as one batch on the given contents.
func (s *scene) play(t *testing.T, all contents, steps []step) (answers []any, errs []error, after contents) {
	restore(t, s.server, all)
	answers, errs = make([]any, len(steps)), make([]error, len(steps))
	var calls []func()
	for i, step := range steps {
		calls = append(calls, func() { answers[i], errs[i] = step(t, s) })
	}
	s.store.InOneBatch(t, calls...)
	return answers, errs, dump(t, s.server)
}

// contain runs steps between two takes of the healthy charges, in one batch. Each
// step may fail with ErrFormat, and the batch must then answer and write just what
// it does without those steps. It returns how many failed, and what is stored.
func (s *scene) contain(t *testing.T, all contents, name string, healthy []policy.Charge, steps ...step) (failed int, after contents) {
	t.Helper()
	steps = slices.Concat([]step{taking(store.Take{Charges: healthy, ID: 70})}, steps, []step{taking(store.Take{Charges: healthy, ID: 71})})
	answers, errs, after := s.play(t, all, steps)
	var (
		passed []step
		got    []any
	)
	for i, err := range errs {
		switch {
		case err == nil:
			passed, got = append(passed, steps[i]), append(got, answers[i])
		case i == 0 || i == len(steps)-1:
			t.Fatalf("a healthy caller got: %v", err)
		case errors.Is(err, store.ErrConflict): // a record's digest can be damaged into another
		case !errors.Is(err, store.ErrFormat) || !strings.Contains(err.Error(), strings.TrimSuffix(name, "#blocks")):
			t.Fatalf("step %d got: %v", i, err)
		default:
			failed++
		}
	}
	want, errs, wantAfter := s.play(t, all, passed)
	check(t, errors.Join(errs...))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the answers are %+v\nand without the failed steps %+v", got, want)
	}
	if !reflect.DeepEqual(after, wantAfter) {
		t.Errorf("a failed step wrote something:\ngot  %v\nwant %v", after, wantAfter)
	}
	return failed, after
}

// administer backfills and resets the counter that is named, if one is. Each call
// may fail with ErrFormat, and must then write nothing.
func (s *scene) administer(t *testing.T, all contents, name string) {
	t.Helper()
	for _, c := range everyAlgorithm() {
		if !strings.Contains(name, ":"+c.Limit.ID()) {
			continue
		}
		calls := []func() error{func() error { return s.store.Reset(t.Context(), c.Limit, c.Key) }}
		if a := c.Limit.Algorithm(); a == policy.AlgorithmFixedWindow || a == policy.AlgorithmSlidingLog {
			past := []store.Spend{{At: s.clock.now().Add(-10 * time.Second), Cost: 1}}
			calls = append(calls, func() error { return s.store.Backfill(t.Context(), c.Limit, c.Key, past) })
		}
		for _, call := range calls {
			restore(t, s.server, all)
			if err := call(); err != nil && (!errors.Is(err, store.ErrFormat) || !reflect.DeepEqual(dump(t, s.server), all)) {
				t.Errorf("the error is another than ErrFormat, or something was written: %v", err)
			}
		}
	}
}

func retry() step {
	id := &store.Idempotency{Key: [32]byte{1}, Request: [32]byte{2}, Counters: [32]byte{3}, Life: time.Hour}
	return taking(store.Take{Charges: everyAlgorithm(), ID: 80, Idempotency: id})
}

func swapping(t *testing.T, s *scene) (any, error) {
	swap := &store.Swap{Key: secretKey, Old: []byte("a note"), New: []byte("another"), Life: time.Hour}
	return swap, s.store.Swap(t.Context(), swap)
}

// releasing frees a healthy lease, and then one of the fixture's.
func releasing(t *testing.T, s *scene) (any, error) {
	return nil, s.store.Release(t.Context(), 70, append(bystanders(), everyAlgorithm()...))
}

func renewing(t *testing.T, s *scene) (any, error) {
	return s.store.Renew(t.Context(), 5, everyAlgorithm())
}

// filling takes cost from one of the fixture's counters, and from two healthy ones.
func filling(counter int, cost int64) step {
	charge := everyAlgorithm()[counter]
	charge.Cost = cost
	return taking(store.Take{Charges: []policy.Charge{bystanders()[0], charge, bystanders()[2]}, ID: 81, Forecast: true})
}
