package weirslog_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weirkit/weir"
	weirslog "github.com/weirkit/weir/adapters/slog"
)

func TestASinkThatPanicsLosesNoRecordAndEndsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, fallback output
		h := weirslog.New(rate(100), func(ctx context.Context, batch []weirslog.Record) error {
			if strings.Contains(string(batch[0].JSON), "poison") {
				panic("broken")
			}
			return weirslog.Lines(&out)(ctx, batch)
		}, &weirslog.Options{Fallback: fallback.handler(), Limiter: weir.New(nil, nil)})
		slog.New(h).Error("poison")
		slog.New(h).Error("sound")
		shutdown(t, h)
		out.want(t, "sound")
		fallback.want(t, "weirslog: the sink panicked", "weirslog: record not written")
		if text := fallback.String(); !strings.Contains(text, `"panic":"broken"`) || !strings.Contains(text, `"msg":"poison"`) {
			t.Errorf("the fallback got %s", text)
		}
	})
}
