package filestore_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/filestore"
	"github.com/weirkit/weir/store/storetest"
)

var update = flag.Bool("update", false, "write the fixture of the present format")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, opts *filestore.Options) *filestore.Store {
	t.Helper()
	s, err := filestore.Open(path, opts)
	must(t, err)
	return s
}

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "jobs.db") }

func put(t *testing.T, s store.Queue, jobs ...*store.Job) {
	t.Helper()
	if ok, err := s.PutJobs(t.Context(), jobs...); err != nil || !ok {
		t.Fatalf("PutJobs = %v, %v", ok, err)
	}
}

func pending(id string) *store.Job { return &store.Job{ID: id, Name: "n", State: store.JobPending} }

func edit(t *testing.T, path string, f func(*bolt.Tx) error) {
	t.Helper()
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, errors.Join(db.Update(f), db.Close()))
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	must(t, err)
	return b
}

func TestQueue(t *testing.T) {
	storetest.TestQueue(t, func(t *testing.T, now func() time.Time) store.Queue {
		t.Parallel()
		return open(t, tempPath(t), &filestore.Options{Now: now})
	})
}

func TestAMissingFileIsNoEmptyQueue(t *testing.T) {
	path := tempPath(t)
	if _, err := filestore.Open(path, &filestore.Options{MustExist: true}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Open = %v, want ErrNotExist", err)
	}
	if _, err := filestore.Open(filepath.Dir(path), nil); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("Open of a directory = %v", err)
	}
	if err := os.WriteFile(path+".empty", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := filestore.Open(path+".empty", &filestore.Options{MustExist: true}); !errors.Is(err, store.ErrFormat) {
		t.Errorf("Open of an empty file = %v, want ErrFormat", err)
	}
	s := open(t, path, nil)
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
	must(t, os.Remove(path))
	if _, err := s.CountJobs(t.Context()); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("after the file was deleted, CountJobs = %v", err)
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	for name, prepare := range map[string]func(path string){
		"short text": func(path string) { must(t, os.WriteFile(path, []byte("limits: {}\n"), 0o600)) },
		"long text":  func(path string) { must(t, os.WriteFile(path, bytes.Repeat([]byte("text\n"), 50_000), 0o600)) },
		"another database": func(path string) {
			edit(t, path, func(tx *bolt.Tx) error { _, err := tx.CreateBucket([]byte("users")); return err })
		},
		"later version": func(path string) {
			open(t, path, nil)
			edit(t, path, func(tx *bolt.Tx) error { return tx.Bucket([]byte("weir")).Put([]byte("version"), []byte("2")) })
		},
		"cut to a page": func(path string) {
			open(t, path, nil)
			must(t, os.Truncate(path, int64(os.Getpagesize())))
		},
		"cut before its list of free pages": func(path string) {
			put(t, open(t, path, nil), pending("a"))
			must(t, os.Truncate(path, 2*int64(os.Getpagesize())))
		},
		"cut short": func(path string) {
			j := pending("a")
			j.Args = make([]byte, 500_000)
			put(t, open(t, path, nil), j)
			must(t, os.Truncate(path, 5*int64(os.Getpagesize())))
		},
	} {
		path := tempPath(t)
		prepare(path)
		before := read(t, path)
		for range 2 { // the first must not keep the lock
			if _, err := filestore.Open(path, &filestore.Options{Timeout: time.Second}); !errors.Is(err, store.ErrFormat) || !strings.Contains(err.Error(), path) {
				t.Errorf("%s: Open = %v, want ErrFormat with the path", name, err)
			}
		}
		if !bytes.Equal(read(t, path), before) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

func TestARecordOfALaterVersionBlocksNoOther(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, nil)
	put(t, s, pending("a"), pending("b"))
	edit(t, path, func(tx *bolt.Tx) error { return tx.Bucket([]byte("heads")).Put([]byte("a"), []byte{2, 9, 9}) })
	c := store.Claim{Names: []string{"n"}, Max: 1, Lease: time.Minute}
	if must(t, s.ClaimJobs(t.Context(), &c)); len(c.Jobs) != 1 || c.Jobs[0].ID != "b" {
		t.Errorf("claimed %+v, want b", c.Jobs)
	}
	_, putErr := s.PutJobs(t.Context(), pending("a"))
	if _, _, err := s.GetJob(t.Context(), "a"); !errors.Is(err, store.ErrFormat) || !errors.Is(putErr, store.ErrFormat) {
		t.Errorf("GetJob = %v and PutJobs = %v, want ErrFormat", err, putErr)
	}
}

func TestAHeldFileTimesOut(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, &filestore.Options{Timeout: 50 * time.Millisecond})
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	if _, err := s.PutJobs(t.Context(), pending("a")); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("PutJobs = %v, want ErrUnavailable", err)
	}
	must(t, db.Close())
	put(t, s, pending("a"))
}

func TestABusyStoreLetsAnotherIn(t *testing.T) {
	path := tempPath(t)
	busy := open(t, path, nil)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for w := range 8 {
		wg.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if _, err := busy.PutJobs(ctx, pending(fmt.Sprint(w, "-", i))); err != nil && ctx.Err() == nil {
					t.Error(err)
				}
			}
		})
	}
	other := open(t, path, nil)
	for i := range 20 {
		time.Sleep(5 * time.Millisecond)
		put(t, other, pending(fmt.Sprint("other", i)))
	}
}

func TestAnIdleWorkerWritesNothing(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, nil)
	before := read(t, path)
	must(t, s.ClaimJobs(t.Context(), &store.Claim{Names: []string{"n"}, Max: 1, Lease: time.Minute}))
	if !bytes.Equal(read(t, path), before) {
		t.Error("a claim of nothing changed the file")
	}
}

func TestForgottenIDsAreFreed(t *testing.T) {
	path, now := tempPath(t), time.Now()
	s := open(t, path, &filestore.Options{Now: func() time.Time { return now }})
	for i := range 50 {
		put(t, s, &store.Job{ID: fmt.Sprint(i), Name: "n", State: store.JobDone, Delay: time.Hour})
	}
	now = now.Add(time.Hour)
	put(t, s, pending("a"))
	put(t, s, pending("b"))
	edit(t, path, func(tx *bolt.Tx) error {
		for name, want := range map[string]int{"heads": 2, "bodies": 2, "expiring": 0} {
			if got := tx.Bucket([]byte(name)).Stats().KeyN; got != want {
				t.Errorf("%s has %d keys, want %d", name, got, want)
			}
		}
		return nil
	})
}

func TestReadsVersion1(t *testing.T) {
	const fixture = "testdata/queue-v1.db.gz"
	path, now := tempPath(t), time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	opts := &filestore.Options{Now: func() time.Time { return now }}
	if *update {
		put(t, open(t, path, opts),
			&store.Job{ID: "mail:1", Name: "mail", State: store.JobPending, Args: []byte(`{"to":1}`), Link: "trace"},
			&store.Job{ID: "mail:2", Name: "mail", State: store.JobDead, Args: []byte(`{"to":2}`), Attempts: 4, Error: "bounced"},
			&store.Job{ID: "mail:3", Name: "mail", State: store.JobDone, Delay: time.Hour})
		var b bytes.Buffer
		z := gzip.NewWriter(&b)
		_, err := z.Write(read(t, path))
		must(t, errors.Join(err, z.Close(), os.WriteFile(fixture, b.Bytes(), 0o644)))
	}
	z, err := gzip.NewReader(bytes.NewReader(read(t, fixture)))
	must(t, err)
	b, err := io.ReadAll(z)
	must(t, errors.Join(err, os.WriteFile(path, b, 0o600)))

	s := open(t, path, opts)
	counts, err := s.CountJobs(t.Context())
	must(t, err)
	dead, err := s.DeadJobs(t.Context(), store.DeadPage{Max: 9})
	must(t, err)
	done, _, err := s.GetJob(t.Context(), "mail:3")
	must(t, err)
	c := store.Claim{Names: []string{"mail"}, Max: 9, Lease: time.Minute}
	must(t, s.ClaimJobs(t.Context(), &c))
	got := fmt.Sprint(counts, done.State)
	for _, j := range append(dead, c.Jobs...) {
		got += fmt.Sprintf("; %s %s %d %q %q", j.ID, j.Args, j.Attempts, j.Error, j.Link)
	}
	if want := `[{mail 1 0 1}] done; mail:2 {"to":2} 4 "bounced" ""; mail:1 {"to":1} 0 "" "trace"`; got != want {
		t.Errorf("the fixture reads as\n%s\nwant\n%s", got, want)
	}
}
