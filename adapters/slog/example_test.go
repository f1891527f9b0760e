package weirslog_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	weirslog "github.com/weirkit/weir/adapters/slog"
	"github.com/weirkit/weir/policy"
)

func Example() {
	index := func(_ context.Context, batch []weirslog.Record) error {
		fmt.Println(len(batch), "record at", batch[0].Level)
		return nil
	}

	handler := weirslog.New(policy.LeakyBucket("logs", 2000, time.Second), index, nil)
	logger := slog.New(handler)
	logger.Error("payment failed", "order", 42)

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := handler.Shutdown(ctx); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	// Output: 1 record at ERROR
}

func ExampleLines() {
	noTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	handler := weirslog.New(policy.LeakyBucket("logs", 2000, time.Second), weirslog.Lines(os.Stdout), &weirslog.Options{
		BatchSize: 100, BatchWait: time.Minute, HandlerOptions: slog.HandlerOptions{ReplaceAttr: noTime},
	})
	logger := slog.New(handler)
	logger.Info("signed in")
	logger.Error("payment failed", "order", 42)
	_ = handler.Shutdown(context.Background())
	// Output:
	// {"level":"ERROR","msg":"payment failed","order":42}
	// {"level":"INFO","msg":"signed in"}
}
