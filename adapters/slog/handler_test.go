package weirslog_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/slogtest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/weirkit/weir"
	weirslog "github.com/weirkit/weir/adapters/slog"
	"github.com/weirkit/weir/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type sink = func(context.Context, []weirslog.Record) error

func rate(n int64) policy.Limit { return policy.LeakyBucket("logs", n, time.Second) }

// An output collects lines of JSON.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) handler() slog.Handler {
	return slog.NewJSONHandler(o, &slog.HandlerOptions{Level: slog.LevelDebug})
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) records(t *testing.T) (records []map[string]any) {
	t.Helper()
	for line := range strings.Lines(o.String()) {
		var record map[string]any
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		records = append(records, record)
	}
	return records
}

func (o *output) want(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, record := range o.records(t) {
		got = append(got, record["msg"].(string))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the messages are %q, want %q", got, want)
	}
}

func shutdown(t *testing.T, h *weirslog.Handler) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := h.Shutdown(ctx); err != nil {
		t.Error(err)
	}
}

func setDefault(t *testing.T, h slog.Handler) {
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	t.Cleanup(func() { slog.SetDefault(logger); log.SetOutput(writer); log.SetFlags(flags) })
	slog.SetDefault(slog.New(h))
}

func TestPassesSlogtest(t *testing.T) {
	for _, way := range []string{"sink", "fallback"} {
		t.Run(way, func(t *testing.T) {
			var h *weirslog.Handler
			var outputs map[string]*output
			slogtest.Run(t, func(t *testing.T) slog.Handler {
				outputs = map[string]*output{"sink": {}, "fallback": {}}
				h = weirslog.New(rate(1000), weirslog.Lines(outputs["sink"]), &weirslog.Options{Fallback: outputs["fallback"].handler()})
				if way == "fallback" {
					shutdown(t, h)
				}
				return h
			}, func(t *testing.T) map[string]any {
				shutdown(t, h)
				return outputs[way].records(t)[0]
			})
		})
	}
}

func TestShedsTheLowestLevelsAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, fallback output
		h := weirslog.New(rate(1), weirslog.Lines(&out), &weirslog.Options{
			Capacity: 3, Fallback: fallback.handler(), HandlerOptions: slog.HandlerOptions{Level: slog.LevelDebug},
		})
		logger := slog.New(h)
		logger.Info("first")
		synctest.Wait()
		logger.Debug("evicted")
		logger.Info("info")
		logger.Warn("warn")
		logger.Debug("refused")
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		logger.ErrorContext(ended, "error")
		shutdown(t, h)
		out.want(t, "first", "error", "warn", "info")
		fallback.want(t, "weir.buffer")
		if got := fallback.String(); !strings.Contains(got, `"refused":1,"evicted":1`) {
			t.Errorf("the warning is %s", got)
		}
	})
}

func TestAnErrorWaitsBrieflyAndThenFallsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, fallback output
		back := make(chan struct{})
		h := weirslog.New(rate(100), func(ctx context.Context, batch []weirslog.Record) error {
			<-back
			return weirslog.Lines(&out)(ctx, batch)
		}, &weirslog.Options{Capacity: 1, Fallback: fallback.handler(), Limiter: weir.New(nil, nil)})
		logger, start := slog.New(h).With("user", 7), time.Now()
		for _, message := range []string{"held", "a", "b", "c"} {
			logger.Error(message)
		}
		if took := time.Since(start); took != 100*time.Millisecond {
			t.Errorf("logging took %v while the sink hung, want one wait of 100 ms", took)
		}
		close(back)
		synctest.Wait()
		for _, message := range []string{"d", "e", "f"} { // each waits for room again
			logger.Error(message)
		}
		shutdown(t, h)
		logger.Info("late")
		out.want(t, "held", "d", "e", "f")
		fallback.want(t, "a", "b", "c", "late")
		if got := fallback.records(t)[0]["user"]; got != 7.0 {
			t.Errorf("the fallback got user=%v", got)
		}
	})
}

func TestWhatTheSinkWillNotTakeGoesToTheFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fallback output
		h := weirslog.New(rate(100), func(_ context.Context, batch []weirslog.Record) error {
			if batch[0].Level == slog.LevelError {
				return weir.Permanent(errors.New("malformed"))
			}
			return errors.New("down")
		}, &weirslog.Options{MaxBytes: 1000, Fallback: fallback.handler(), Limiter: weir.New(nil, nil)})
		logger := slog.New(h)
		logger.Error("huge", "text", strings.Repeat("x", 1000))
		logger.Error("bad")
		logger.Warn("stuck")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := h.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Shutdown = %v", err)
		}
		fallback.want(t, "huge", "weirslog: record not written", "weirslog: record not written")
		for i, want := range []string{"rejected ERROR bad", "shutdown WARN stuck"} {
			r := fallback.records(t)[i+1]
			if got := r["reason"].(string) + " " + r["level"].(string) + " " + r["record"].(map[string]any)["msg"].(string); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func deep(frames int, call func()) {
	if frames == 0 {
		call()
		return
	}
	deep(frames-1, call)
}

func TestTheSinkAndTheObserverCanLog(t *testing.T) {
	for _, writers := range []int{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			var out, fallback output
			h := weirslog.New(rate(100), func(ctx context.Context, batch []weirslog.Record) error {
				slog.Error("no context")
				log.Print("log")
				deep(200, func() { slog.Warn("deep") })
				var helper sync.WaitGroup
				helper.Go(func() { slog.ErrorContext(ctx, "goroutine") })
				helper.Wait()
				return weirslog.Lines(&out)(ctx, batch)
			}, &weirslog.Options{
				Capacity: 1, Writers: writers, Fallback: fallback.handler(), HandlerOptions: slog.HandlerOptions{Level: slog.LevelDebug},
				Limiter: weir.New(nil, &weir.Options{Observer: weir.LogObserver(nil)}),
			})
			setDefault(t, h)
			slog.Error("once")
			time.Sleep(time.Minute)
			shutdown(t, h)
			out.want(t, "once")
			fallback.want(t, "no context", "log", "deep", "goroutine", "weir.buffer")
		})
	}
}

type valuer func() slog.Value

func (v valuer) LogValue() slog.Value { return v() }

func TestARecordIsFormattedWhenItIsLogged(t *testing.T) {
	var out output
	h := weirslog.New(rate(1000), weirslog.Lines(&out), &weirslog.Options{BatchSize: 10, BatchWait: time.Hour})
	logger, cart := slog.New(h), map[string]int{"items": 1}
	logger.Info("outer", "cart", cart, "lazy", valuer(func() slog.Value {
		logger.Info("inner")
		return slog.IntValue(1)
	}))
	cart["items"] = 2
	shutdown(t, h)
	out.want(t, "inner", "outer")
	if !strings.Contains(out.String(), `"cart":{"items":1},"lazy":1}`) {
		t.Errorf("the sink got %s", out.String())
	}
}

func TestConcurrentRecordsKeepTheirOwnLines(t *testing.T) {
	var out output
	h := weirslog.New(rate(1e6), weirslog.Lines(&out), nil)
	var all sync.WaitGroup
	for id := range 8 {
		all.Go(func() {
			for logger, i := slog.New(h).With("id", id), 0; i < 200; i++ {
				logger.Info("line", "n", id*1000+i)
			}
		})
	}
	all.Wait()
	shutdown(t, h)
	seen := map[float64]bool{}
	for _, r := range out.records(t) {
		if n := r["n"].(float64); int(n)/1000 == int(r["id"].(float64)) {
			seen[n] = true
		}
	}
	if len(seen) != 1600 || h.Stats().Written != 1600 {
		t.Errorf("%d of 1600 records arrived whole; Stats = %+v", len(seen), h.Stats())
	}
}

func TestTheDefaultFallbackIsStandardErrorAndRedacts(t *testing.T) {
	for _, fallback := range []slog.Handler{nil, slog.Default().Handler()} {
		file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
		if err != nil {
			t.Fatal(err)
		}
		stderr := os.Stderr
		os.Stderr = file
		h := weirslog.New(rate(1), weirslog.Lines(io.Discard), &weirslog.Options{Fallback: fallback, HandlerOptions: slog.HandlerOptions{
			ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
				if a.Key == "token" {
					return slog.String("token", "hidden")
				}
				return a
			},
		}})
		os.Stderr = stderr
		setDefault(t, h)
		shutdown(t, h)
		log.Print("plain")
		slog.Error("late", "token", "secret")
		_ = file.Close()
		if text, _ := os.ReadFile(file.Name()); !bytes.Contains(text, []byte(`"msg":"late","token":"hidden"`)) {
			t.Errorf("standard error has %s", text)
		}
	}
}

func TestAnInvalidHandlerSaysWhyAndStillLogs(t *testing.T) {
	for want, c := range map[string]struct {
		drain   policy.Limit
		sink    sink
		maxWait time.Duration
	}{
		"must be a leaky bucket": {policy.TokenBucket("logs", 1, time.Second), weirslog.Lines(io.Discard), 0},
		"the sink is nil":        {rate(1), nil, 0},
		"MaxWait is -1s":         {rate(1), weirslog.Lines(io.Discard), -time.Second},
	} {
		var fallback output
		h := weirslog.New(c.drain, c.sink, &weirslog.Options{MaxWait: c.maxWait, Fallback: fallback.handler()})
		slog.New(h).Info("hello")
		fallback.want(t, "weirslog: logging unbuffered", "hello")
		if !errors.Is(h.Validate(), policy.ErrInvalid) || h.Shutdown(t.Context()) == nil || h.Stats().Accepted != 0 || !strings.Contains(fallback.String(), want) {
			t.Errorf("Validate = %v and the fallback has %s, want %q", h.Validate(), fallback.String(), want)
		}
	}
}
