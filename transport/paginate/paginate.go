// Package paginate walks through the pages of an HTTP API, holding one page at a
// time.
//
// Most callers want [Items], which yields each row as a Go value; [Pages] yields
// whole pages. Both send through the caller's own http.Client, so pacing and
// retries are whatever its transport does.
//
// A listing never ends silently. Either the API said that there is no more, or
// the last thing yielded is an [*Error], whose [ResumePoint] can be saved and
// given to a later run.
package paginate

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"sync"
)

// A Page is one response. The caller may keep it.
type Page struct {
	// Number counts from 1, and goes on counting after a resume.
	Number int64
	// Header is the response's.
	Header http.Header
	// Body is the whole of the response's body.
	Body []byte
	// Items are the elements of the array at [Config.Items].
	Items []json.RawMessage
	// Next is where to resume once this page has been dealt with. After the last
	// page it is [ResumePoint.Done]. It is not yet set when [Config.Stop] runs.
	Next ResumePoint
}

// Decode reads the JSON value at path into v, as json.Unmarshal does. The empty
// path is the whole body, and a path that is not there is an error.
func (p *Page) Decode(path string, v any) error {
	value, ok := lookup(trimJSON(p.Body), path)
	if !ok {
		return fmt.Errorf("paginate: page %d has nothing at %q", p.Number, path)
	}
	if err := decode(value, v); err != nil {
		return fmt.Errorf("paginate: page %d at %q: %w", p.Number, path, err)
	}
	return nil
}

// Pages yields each page of the listing that req asks for, empty ones included.
// An error is always an [*Error], and is the last thing yielded.
//
// Each request is a copy of req, with its method, headers and body, sent under
// ctx through client, or through http.DefaultClient if that is nil. Nothing is
// sent until the loop begins, and a page is fetched only when the one before it
// has been dealt with. A second loop starts again from [Config.Resume].
func Pages(ctx context.Context, client *http.Client, req *http.Request, config Config) iter.Seq2[*Page, error] {
	prepare := sync.OnceValues(func() (*listing, error) { return newListing(req, config, false) })
	return func(yield func(*Page, error) bool) {
		err := run(ctx, client, prepare, config.Resume, func(p *Page) (bool, error) { return yield(p, nil), nil })
		if err != nil {
			yield(nil, err)
		}
	}
}

// Items is like [Pages], but yields each element of the array at [Config.Items],
// decoded as json.Unmarshal does, except that a number in an interface value is
// a json.Number and so stays exact.
//
// A page is decoded in full before any of it is yielded. So an error never falls
// within a page, and resuming from it neither repeats an item nor skips one.
func Items[T any](ctx context.Context, client *http.Client, req *http.Request, config Config) iter.Seq2[T, error] {
	prepare := sync.OnceValues(func() (*listing, error) { return newListing(req, config, true) })
	return func(yield func(T, error) bool) {
		err := run(ctx, client, prepare, config.Resume, func(p *Page) (bool, error) {
			items, err := decodeAll[T](p.Items)
			if err != nil {
				return false, err
			}
			for _, item := range items {
				if !yield(item, nil) {
					return false, nil
				}
			}
			return true, nil
		})
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}
