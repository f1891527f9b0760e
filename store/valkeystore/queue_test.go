package valkeystore_test

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/storetest"
	"github.com/weirkit/weir/store/valkeystore"
)

// queueStem starts the queue's keys under the default prefix.
const queueStem = "weir:{00b109cf1123a591253cc534b17e5268}.queue."

func conformAsQueue(t *testing.T, url string) {
	storetest.TestQueue(t, func(t *testing.T, now func() time.Time) store.Queue {
		return open(t, url, valkeystore.Options{Prefix: rand.Text(), Now: now})
	})
}

func TestQueueConformsOnStandalone(t *testing.T) { conformAsQueue(t, valkeytest.Start(t, nil).URL()) }

func TestQueueConformsOnCluster(t *testing.T) {
	conformAsQueue(t, valkeytest.StartCluster(t, nil).URL())
}

func TestQueueConformsOnStandaloneThroughTheUsersClient(t *testing.T) {
	client := newClient(t, valkey.ClientOption{InitAddress: []string{valkeytest.Start(t, nil).Addr}})
	storetest.TestQueue(t, func(t *testing.T, now func() time.Time) store.Queue {
		s := valkeystore.New(client, &valkeystore.Options{Prefix: rand.Text(), Now: now, Timeout: patient})
		t.Cleanup(func() { s.Close() })
		return s
	})
}

func newJob(id string, state store.JobState) *store.Job {
	return &store.Job{ID: id, Name: "mail", State: state}
}

func putJobs(t *testing.T, q store.Queue, jobs ...*store.Job) {
	t.Helper()
	if ok, err := q.PutJobs(t.Context(), jobs...); err != nil || !ok {
		t.Fatalf("PutJobs = %v, %v", ok, err)
	}
}

func claimJobs(t *testing.T, q store.Queue) store.Claim {
	t.Helper()
	c := store.Claim{Names: []string{"mail"}, Max: 100, Lease: time.Minute}
	if err := q.ClaimJobs(t.Context(), &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func queueCommand(t *testing.T, server *valkeytest.Server, command ...string) valkey.ValkeyResult {
	t.Helper()
	result := server.Do(command...)
	if err := result.Error(); err != nil {
		t.Fatal(command[0], err)
	}
	return result
}

func TestQueueReadsVersion1(t *testing.T) {
	server := valkeytest.Start(t, nil)
	text, err := os.ReadFile("testdata/queue-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		command := strings.Fields(line)
		for i, word := range command {
			if digits, ok := strings.CutPrefix(word, "0x"); ok {
				b, _ := hex.DecodeString(digits)
				command[i] = string(b)
			}
		}
		queueCommand(t, server, command...)
	}
	s := open(t, server.URL(), valkeystore.Options{Now: func() time.Time { return time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC) }})
	counts, countErr := s.CountJobs(t.Context())
	dead, deadErr := s.DeadJobs(t.Context(), store.DeadPage{Max: 9})
	done, _, getErr := s.GetJob(t.Context(), "mail:3")
	got := fmt.Sprint(counts, done.State, errors.Join(countErr, deadErr, getErr))
	for _, j := range append(dead, claimJobs(t, s).Jobs...) {
		got += fmt.Sprintf("; %s %s %d %q %q", j.ID, j.Args, j.Attempts, j.Error, j.Link)
	}
	if want := `[{mail 1 0 1}] done <nil>; mail:2 {"to":2} 4 "bounced" ""; mail:1 {"to":1} 0 "" "trace"`; got != want {
		t.Errorf("the fixture reads as\n%s\nwant\n%s", got, want)
	}
}

func TestQueueKeysNeverExpireAndForgottenIDsAreFreed(t *testing.T) {
	server, now := valkeytest.Start(t, nil), time.Now()
	s := open(t, server.URL(), valkeystore.Options{Now: func() time.Time { return now }})
	done := newJob("done", store.JobDone)
	done.Delay = time.Hour
	putJobs(t, s, newJob("pending", store.JobPending), newJob("dead", store.JobDead), done)
	keys, _ := queueCommand(t, server, "KEYS", "*").AsStrSlice()
	for _, key := range keys {
		if ttl, _ := queueCommand(t, server, "PTTL", key).AsInt64(); ttl != -1 || len(keys) != 6 {
			t.Errorf("%s, one of %d keys, has the TTL %d", key, len(keys), ttl)
		}
	}
	now = now.Add(time.Hour)
	putJobs(t, s, newJob("later", store.JobPending))
	for _, key := range []string{"heads", "bodies"} {
		if n, _ := queueCommand(t, server, "HLEN", queueStem+key).AsInt64(); n != 3 {
			t.Errorf("%s has %d records, want 3", key, n)
		}
	}
}

func TestQueueLeavesUnknownFormatsAlone(t *testing.T) {
	server := valkeytest.Start(t, nil)
	s := open(t, server.URL(), valkeystore.Options{})
	putJobs(t, s, newJob("a", store.JobPending), newJob("b", store.JobPending))
	queueCommand(t, server, "HSET", queueStem+"heads", "a", "\x02later")
	if jobs := claimJobs(t, s).Jobs; len(jobs) != 1 || jobs[0].ID != "b" {
		t.Errorf("claimed %+v, want b", jobs)
	}
	_, putErr := s.PutJobs(t.Context(), newJob("a", store.JobPending))
	if _, _, err := s.GetJob(t.Context(), "a"); !errors.Is(err, store.ErrFormat) || !errors.Is(putErr, store.ErrFormat) {
		t.Errorf("GetJob = %v and PutJobs = %v, want ErrFormat", err, putErr)
	}
	if head, _ := queueCommand(t, server, "HGET", queueStem+"heads", "a").ToString(); head != "\x02later" {
		t.Errorf("the head became %q", head)
	}

	queueCommand(t, server, "SET", queueStem+"dead", "a string")
	_, putErr = s.PutJobs(t.Context(), newJob("c", store.JobDead))
	if j, _, _ := s.GetJob(t.Context(), "c"); !errors.Is(putErr, store.ErrFormat) || j.Revision != 0 {
		t.Errorf("beside a key of the wrong type, PutJobs = %v and left %+v", putErr, j)
	}
}

func TestQueueDrainsOnAFullServer(t *testing.T) {
	server := valkeytest.Start(t, nil)
	s := open(t, server.URL(), valkeystore.Options{})
	putJobs(t, s, newJob("a", store.JobPending))
	queueCommand(t, server, "CONFIG", "SET", "maxmemory", "1")
	if _, err := s.PutJobs(t.Context(), newJob("b", store.JobPending)); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("adding to a full server = %v, want ErrUnavailable", err)
	}
	j := claimJobs(t, s).Jobs[0]
	j.State = store.JobDone
	putJobs(t, s, &j)
}

func TestQueueSplitsLargeReplies(t *testing.T) {
	s := open(t, valkeytest.Start(t, nil).URL(), valkeystore.Options{})
	for i := range 12 {
		j := newJob(fmt.Sprint(i), []store.JobState{store.JobPending, store.JobDead}[i%2])
		j.Args = make([]byte, store.MaxPayload)
		putJobs(t, s, j)
	}
	first, second := claimJobs(t, s), claimJobs(t, s)
	if len(first.Jobs) != 4 || first.Next.IsZero() || first.Next.After(first.Now) || len(second.Jobs) != 2 {
		t.Errorf("claimed %d jobs with Next %v and then %d; want 4 with a Next that is due, and 2", len(first.Jobs), first.Next, len(second.Jobs))
	}
	if page, err := s.DeadJobs(t.Context(), store.DeadPage{Max: 100}); len(page) != 4 {
		t.Errorf("a page has %d dead letters, want 4: %v", len(page), err)
	}
}

func TestQueueWritesWaitForReplicas(t *testing.T) {
	server := valkeytest.Start(t, nil)
	replica, err := server.LaunchReplica(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer replica.Stop()
	putJobs(t, open(t, server.URL(), valkeystore.Options{Replicas: 1}), newJob("a", store.JobPending), newJob("b", store.JobDead))
	if n, _ := queueCommand(t, replica, "HLEN", queueStem+"heads").AsInt64(); n != 2 {
		t.Errorf("the replica has %d of 2 acknowledged records", n)
	}

	if err := replica.Freeze(); err != nil {
		t.Fatal(err)
	}
	// Each store has connections of its own, on which WAIT knows of no earlier write.
	for _, what := range []string{"a dead letter", "its duplicate"} {
		s := open(t, server.URL(), valkeystore.Options{Replicas: 1, Timeout: time.Second})
		if _, err := s.PutJobs(t.Context(), newJob("c", store.JobDead)); !errors.Is(err, store.ErrUnavailable) {
			t.Errorf("with the replica frozen, writing %s = %v, want ErrUnavailable", what, err)
		}
	}
	s := open(t, server.URL(), valkeystore.Options{Replicas: 1, Timeout: 5 * time.Second})
	if page, err := s.DeadJobs(t.Context(), store.DeadPage{Max: 9}); len(page) == 0 || len(claimJobs(t, s).Jobs) != 1 {
		t.Errorf("reads and claims must not need the replica: %v", err)
	}
}

func TestAnUnreadableDeadLetterHidesNoOther(t *testing.T) {
	server := valkeytest.Start(t, nil)
	s := open(t, server.URL(), valkeystore.Options{})
	putJobs(t, s, newJob("a", store.JobDead), newJob("b", store.JobDead), newJob("c", store.JobDead))
	queueCommand(t, server, "HSET", queueStem+"heads", "a", "\x02later")
	queueCommand(t, server, "HSET", queueStem+"bodies", "b", "\xff")
	from := store.DeadPage{Max: 1}
	for _, want := range []struct{ id, err string }{{"a", "version 2"}, {"b", "damaged"}, {"c", ""}} {
		page, err := s.DeadJobs(t.Context(), from)
		if err != nil || len(page) != 1 || page[0].ID != want.id || !strings.Contains(page[0].Error, want.err) || (page[0].Revision == 0) != (want.err != "") {
			t.Fatalf("DeadJobs = %+v, %v; want %v", page, err, want)
		}
		from.AfterDue, from.AfterID = page[0].Due, page[0].ID
	}
}
