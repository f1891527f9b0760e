package paginate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"

	"github.com/weirkit/weir/transport"
)

// maxRedirects is net/http's own default, which a CheckRedirect replaces.
const maxRedirects = 10

// fetch gets and parses the page at a position.
func (w *walk) fetch(ctx context.Context, at position, number int64) (*reply, error) {
	req, err := w.request(ctx, at)
	if err != nil {
		return nil, err
	}
	r := &reply{Page: &Page{Number: number}, url: req.URL}

	// On a redirect to another host, net/http drops Authorization but passes on a
	// header such as X-Api-Key, and the query too, in Referer.
	client := *w.client
	client.CheckRedirect = func(hop *http.Request, via []*http.Request) error {
		if err := w.checkOrigin(hop.URL); err != nil {
			return err
		}
		r.url = hop.URL
		if w.client.CheckRedirect != nil {
			return w.client.CheckRedirect(hop, via)
		}
		if len(via) >= maxRedirects {
			return fmt.Errorf("%w of %d redirects", ErrLoop, maxRedirects)
		}
		return nil
	}
	// A cookie jar writes to the request, as do some transports, and learn must see
	// what they added.
	resp, err := client.Do(req.Clone(ctx))
	if err != nil {
		return nil, withoutURL(err)
	}
	defer resp.Body.Close()
	w.secrets.learn(req, resp)

	if err := transport.CheckResponse(resp); err != nil {
		if failure, ok := errors.AsType[*transport.ResponseError](err); ok {
			failure.Message = w.secrets.hide(failure.Message) // the walk knows of more than this one request's
		}
		return nil, err
	}
	if resp.StatusCode < 200 || resp.StatusCode > 299 {
		return nil, fmt.Errorf("%w: its status is %d", ErrMalformed, resp.StatusCode)
	}
	r.Header, r.noContent = resp.Header, resp.StatusCode == http.StatusNoContent
	if resp.ContentLength <= w.MaxPageBytes {
		if r.Body, err = io.ReadAll(io.LimitReader(resp.Body, min(w.MaxPageBytes, math.MaxInt64-1)+1)); err != nil {
			return nil, fmt.Errorf("reading the body: %w", err)
		}
	}
	if max(resp.ContentLength, int64(len(r.Body))) > w.MaxPageBytes {
		return nil, fmt.Errorf("%w: MaxPageBytes is %d; raise it, or ask for smaller pages", ErrPageTooLarge, w.MaxPageBytes)
	}
	return r, w.parse(r)
}

// withoutURL takes off the wrapper in which http.Client quotes the whole URL.
func withoutURL(err error) error {
	for {
		wrapper, ok := errors.AsType[*url.Error](err)
		if !ok || wrapper.Err == nil {
			return err
		}
		err = wrapper.Err
	}
}
