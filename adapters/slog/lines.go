package weirslog

import (
	"context"
	"io"
	"sync"

	"github.com/weirkit/weir"
)

// Lines returns a sink that writes each batch to w in one Write, a line of JSON
// for each record. If a Write fails part of the way, the records that it did not
// finish are retried, starting on a fresh line.
func Lines(w io.Writer) func(ctx context.Context, batch []Record) error {
	var (
		mu   sync.Mutex
		torn bool // w ends in the middle of a line
	)
	return func(_ context.Context, batch []Record) error {
		mu.Lock()
		defer mu.Unlock()
		var text []byte
		if torn {
			text = append(text, '\n')
		}
		ends := make([]int, len(batch))
		for i, r := range batch {
			text = append(text, r.JSON...)
			ends[i] = len(text)
		}
		n, err := w.Write(text)
		if n > 0 {
			torn = text[n-1] != '\n'
		}
		if err == nil {
			return nil
		}
		errs := make([]error, len(batch))
		for i, end := range ends {
			if n < end-1 { // one that lacks only its newline gets it with the next batch
				errs[i] = err
			}
		}
		return weir.ItemErrors(errs)
	}
}
