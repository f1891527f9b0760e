package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// open returns a file with the given text, and its limit "a" in use.
func open(t testing.TB, text string) (*File, *Ref) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "limits.yaml")
	write(t, path, text)
	f, err := Open(path)
	must(t, err)
	ref, err := f.Use("a")
	must(t, err)
	return f, ref
}

func withQuota(quota int) string {
	return one(fmt.Sprintf("algorithm: sliding_log, per: 24h, quota: %d", quota))
}

func TestOpenAndUseNameWhatIsMissing(t *testing.T) {
	if _, err := Open("testdata/absent.yaml"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent.yaml") {
		t.Errorf("Open gave %v", err)
	}
	f, err := Open("testdata/limits.yaml")
	must(t, err)
	if _, err := f.Use("eft_count"); !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), `did you mean "eft-count"?`) {
		t.Errorf("Use gave %v", err)
	}
}

func TestReloadKeepsUsageUnlessItSaysOtherwise(t *testing.T) {
	f, ref := open(t, withQuota(5))
	limiter := weir.New(nil, nil)
	_, err := limiter.Allow(t.Context(), ref.Limit("").Charge("k", 4))
	must(t, err)
	for _, step := range []struct {
		text      string
		fresh     bool
		remaining int64
	}{
		{withQuota(10), false, 6},
		{one("algorithm: sliding_log, per: 1d, quota: 3"), false, 0},
		{one("algorithm: sliding_log, per: 2d, quota: 3"), true, 3},
	} {
		write(t, f.path, step.text)
		changes, err := f.Reload()
		must(t, err)
		d, err := limiter.Peek(t.Context(), ref.Limit("").Charge("k", 0))
		must(t, err)
		if len(changes) != 1 || changes[0].Fresh != step.fresh || d.Usage(0).Remaining != step.remaining {
			t.Errorf("%schanges are %v, and %d is left", step.text, changes, d.Usage(0).Remaining)
		}
	}
}

func TestEachChangeIsReported(t *testing.T) {
	const window, bucket = "algorithm: fixed_window, quota: 5, per: day", "algorithm: token_bucket, quota: 5, per: 1m"
	for _, c := range []struct {
		old, next string
		want      []string // the end of each change
	}{
		{one(window), "# a comment\n" + one(window+", zone: utc"), nil},
		{one(window), one(window + ", zone: Asia/Tokyo"), []string{"day in Asia/Tokyo; its counters start afresh"}},
		{one(window), one(bucket), []string{"5 per 1m; its counters start afresh"}},
		{one(window + ", shadow: true"), one(window), []string{"day in UTC; its counters start afresh"}},
		{withQuota(1), one("algorithm: sliding_log, per: 24h, quota: 1, resolution: 1m"), []string{"resolution 1m; its counters start afresh"}},
		{one(bucket), one(bucket + ", burst: 9"), []string{"burst 9"}},
		{one(bucket), one(bucket + ", stepped: true"), []string{"stepped"}},
		{one("algorithm: concurrency, quota: 1"), one("algorithm: concurrency, quota: 1, lease: 5s"), []string{"lease 5s"}},
		{one(bucket + ", tiers: {gold: 9, iron: 1}"), one(bucket + ", tiers: {gold: 8, tin: 2}"), []string{"8 per 1m", "5 per 1m", "2 per 1m"}},
		{one(bucket + ", decimals: 2"), one(bucket + ", decimals: 2, burst: 7.50"), []string{`5.00 per 1m is now "a" token_bucket: 5.00 per 1m, burst 7.50`}},
		{one(bucket) + "  b: {" + bucket + "}", one(bucket) + "  c: {" + bucket + "}", []string{`added "c" token_bucket: 5 per 1m`, `removed "b" token_bucket: 5 per 1m`}},
	} {
		f, _ := open(t, c.old)
		write(t, f.path, c.next)
		changes, err := f.Reload()
		must(t, err)
		if !slices.EqualFunc(changes, c.want, func(c Change, end string) bool { return strings.HasSuffix(c.String(), end) }) {
			t.Errorf("%sgot %q, want %q", c.next, changes, c.want)
		}
	}
}

func TestARefusedReloadLeavesEveryOldLimitInForce(t *testing.T) {
	const other = "  b: {algorithm: concurrency, quota: %d}\n"
	for text, want := range map[string]string{
		one("algorithm: sliding_log, per: 24h, quota: "): "quota is empty",
		"limits:\n": `limit "a" is in use, and the file no longer has it`,
		one("algorithm: sliding_log, per: 24h, quota: 5, decimals: 2"): `keep "decimals: 0"`,
		one("algorithm: concurrency, quota: 5"):                        "without a restart",
	} {
		f, ref := open(t, withQuota(5)+fmt.Sprintf(other, 1))
		before := f.Current()
		write(t, f.path, text+fmt.Sprintf(other, 2))
		if _, err := f.Reload(); !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if f.Current() != before || ref.Limit("").Quota() != 5 || ref.Decimals() != 0 {
			t.Errorf("the limits changed to %v", ref.Limit(""))
		}
	}
}

func TestReloadIsAtomicUnderLoad(t *testing.T) {
	version := func(quota int) string {
		return withQuota(quota) + fmt.Sprintf("  b: {algorithm: concurrency, quota: %d}\n", quota)
	}
	f, ref := open(t, version(1))
	limiter := weir.New(nil, nil)
	var (
		admitted atomic.Int64
		stop     atomic.Bool
		group    sync.WaitGroup
	)
	take := func() bool {
		d, err := limiter.Allow(t.Context(), ref.Limit("").Charge("k", 1))
		if err != nil {
			t.Error(err)
		}
		if d.Allowed {
			admitted.Add(1)
		}
		return d.Allowed
	}
	for range 4 {
		group.Go(func() {
			for ; !stop.Load(); time.Sleep(time.Microsecond) {
				set := f.Current()
				a, _ := set.Limit("a", "")
				if b, _ := set.Limit("b", ""); a.Quota() != b.Quota() {
					t.Errorf("%v is in force with %v", a, b)
				}
				take()
			}
		})
	}
	const last = 200
	for quota := 2; quota <= last; quota++ {
		write(t, f.path, version(quota))
		if _, err := f.Reload(); err != nil {
			t.Error(err)
		}
	}
	stop.Store(true)
	group.Wait()
	for range last {
		take()
	}
	if admitted.Load() != last {
		t.Errorf("%d were admitted over all versions, want the last quota, %d", admitted.Load(), last)
	}
}

func BenchmarkRefLimit(b *testing.B) {
	_, ref := open(b, one("algorithm: fixed_window, quota: 5, per: day, tiers: {gold: 20}"))
	b.ReportAllocs()
	for b.Loop() {
		ref.Limit("gold")
	}
}
