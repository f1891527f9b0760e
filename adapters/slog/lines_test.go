package weirslog_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	weirslog "github.com/weirkit/weir/adapters/slog"
)

// A fullDisk cuts its first write short.
type fullDisk struct {
	bytes.Buffer
	room int
	full bool
}

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.full {
		d.full = false
		n, _ := d.Buffer.Write(p[:min(d.room, len(p))])
		return n, errors.New("no space left")
	}
	return d.Buffer.Write(p)
}

func TestLinesWritesEachRecordOnceWhereverAWriteFails(t *testing.T) {
	for room := range 170 {
		synctest.Test(t, func(t *testing.T) {
			disk := &fullDisk{room: room, full: true}
			h := weirslog.New(rate(100), weirslog.Lines(disk), &weirslog.Options{BatchSize: 3, Fallback: slog.DiscardHandler})
			for _, message := range []string{"a", "b", "c", "d"} {
				slog.New(h).Info(message)
			}
			shutdown(t, h)
			whole := ""
			for line := range strings.Lines(disk.String()) {
				var record struct{ Msg string }
				if json.Unmarshal([]byte(line), &record) == nil {
					whole += record.Msg
				}
			}
			if whole != "abcd" {
				t.Errorf("with room for %d bytes the disk has\n%s", room, disk)
			}
		})
	}
}
