package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/httpletter"
)

// DefineHTTP has q send again, through client, the dead letters that a transport
// kept under name, once they are retried. They were stored without credentials, so
// the client must add those: the one that first sent them will do if its transport
// does that. A nil client is [http.DefaultClient].
//
// A status below 400 finishes the job, and the response is discarded. A 429 is
// retried by [TypeOptions.Backoff], and so are a 408, a 5xx and a broken connection
// if the request is safe to repeat. Anything else makes it a dead letter again,
// also a shutdown in the middle of a request that is not safe to repeat.
func DefineHTTP(q *Queue, name string, client *http.Client, opts *TypeOptions) {
	client = cmp.Or(client, http.DefaultClient)
	Define(q, name, func(ctx context.Context, _ *Run, args json.RawMessage) error {
		letter, err := httpletter.Decode(args)
		if err != nil {
			return weir.Permanent(err)
		}
		return replay(ctx, client, letter)
	}, opts)
}

func replay(ctx context.Context, client *http.Client, letter httpletter.Letter) error {
	req, err := letter.Request(ctx)
	if err == nil && httpletter.AddsNothing(client.Transport) {
		err = httpletter.CheckReplay(req)
	}
	if err != nil {
		return weir.Permanent(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = fmt.Errorf("%s %s: %w", req.Method, req.URL.Host, wrapped.Err)
		}
		op, ok := errors.AsType[*net.OpError](err)
		if _, limited := errors.AsType[*weir.LimitedError](err); letter.Safe || limited || ok && op.Op == "dial" {
			return err
		}
		return weir.Permanent(err)
	}
	defer resp.Body.Close()
	status := resp.StatusCode
	if status < http.StatusBadRequest {
		// Reading lets the transport settle the real cost. The work is done either way.
		_, _ = io.CopyN(io.Discard, resp.Body, 1<<20)
		return nil
	}
	// The body is left out, as it may quote credentials that only the client knows.
	err = fmt.Errorf("%s %s: %d %s", req.Method, req.URL.Host, status, http.StatusText(status))
	if status == http.StatusTooManyRequests || letter.Safe && (status == http.StatusRequestTimeout || status >= http.StatusInternalServerError) {
		return err
	}
	return weir.Permanent(err)
}
