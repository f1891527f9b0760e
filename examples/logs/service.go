package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

// writeRate is what Elasticsearch is to be given, in entries a second.
const writeRate = 2000

type entry struct {
	Level slog.Level `json:"level"`
	Text  string     `json:"text"`
}

// A shaper stands between the ingest endpoint and Elasticsearch.
type shaper interface {
	// offer returns the positions of the entries that it did not take.
	offer(ctx context.Context, entries []entry) (refused []int)
	shutdown(ctx context.Context) error
}

// ingest takes a JSON array of entries, and answers with the positions of those
// that the sender still owns.
func ingest(s shaper) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var entries []entry
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8<<20)).Decode(&entries); err != nil {
			http.Error(w, "the body must be a JSON array of entries: "+err.Error(), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string][]int{"refused": s.offer(ctx, entries)})
	}
}

// leakyBucket queues entries, and writes them at a constant rate.
type leakyBucket struct{ buf *weir.Buffer[entry] }

func newLeakyBucket(ctx context.Context, es elasticsearch) (shaper, error) {
	buf, err := weir.NewBuffer(weir.New(nil, nil), weir.BufferConfig[entry]{
		Drain: policy.LeakyBucket("es-writes", writeRate, time.Second), Key: "logs",
		Capacity: 2000, BatchSize: 50, BatchWait: 100 * time.Millisecond,
		Priority: func(e entry) int { return int(e.Level) },
		Keep:     func(e entry) bool { return e.Level >= slog.LevelWarn },
	})
	if err != nil {
		return nil, err
	}
	go buf.Run(ctx, func(ctx context.Context, batch []entry) error { //nolint:errcheck // Shutdown reports what is left
		errs, err := es.bulk(ctx, batch)
		if err != nil {
			return err
		}
		return weir.ItemErrors(errs)
	})
	return leakyBucket{buf}, nil
}

func (b leakyBucket) offer(ctx context.Context, entries []entry) (refused []int) {
	for i, e := range entries {
		if b.buf.Put(ctx, e) != nil {
			refused = append(refused, i)
		}
	}
	return refused
}

func (b leakyBucket) shutdown(ctx context.Context) error {
	_, err := b.buf.Shutdown(ctx)
	return err
}

// tokenBucket writes at once whatever fits the same average rate.
type tokenBucket struct {
	limiter *weir.Limiter
	limit   policy.Limit
	es      elasticsearch
}

func newTokenBucket(_ context.Context, es elasticsearch) (shaper, error) {
	return tokenBucket{weir.New(nil, nil), policy.TokenBucket("es-writes", writeRate, time.Second), es}, nil
}

func (b tokenBucket) offer(ctx context.Context, entries []entry) (refused []int) {
	n := 0
	for ; n < len(entries); n++ {
		if d, err := b.limiter.Allow(ctx, b.limit.Charge("logs", 1)); err != nil || !d.Allowed {
			break
		}
	}
	errs, err := b.es.bulk(ctx, entries[:n])
	for i := range entries {
		if i >= n || err != nil || errs[i] != nil {
			refused = append(refused, i)
		}
	}
	return refused
}

func (tokenBucket) shutdown(context.Context) error { return nil }

// elasticsearch is a client of the bulk API.
type elasticsearch struct{ url string }

type bulkResponse struct {
	Errors bool       `json:"errors"`
	Items  []bulkItem `json:"items"`
}

type bulkItem struct {
	Create struct {
		Status int `json:"status"`
	} `json:"create"`
}

// bulk returns an error for each entry, or one for the whole request.
func (es elasticsearch) bulk(ctx context.Context, entries []entry) ([]error, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	var body bytes.Buffer
	for _, e := range entries {
		body.WriteString(`{"create":{}}` + "\n")
		if err := json.NewEncoder(&body).Encode(e); err != nil {
			return nil, err
		}
	}
	var answer bulkResponse
	if err := post(ctx, es.url+"/logs/_bulk", "application/x-ndjson", &body, &answer); err != nil {
		return nil, err
	}
	if len(answer.Items) != len(entries) {
		return nil, fmt.Errorf("bulk: %d answers for %d entries", len(answer.Items), len(entries))
	}
	errs := make([]error, len(entries))
	for i, item := range answer.Items {
		if status := item.Create.Status; status == http.StatusBadRequest {
			errs[i] = weir.Permanent(errors.New("bulk: the entry is malformed"))
		} else if status >= 300 {
			errs[i] = fmt.Errorf("bulk: status %d", status)
		}
	}
	return errs, nil
}

func post(ctx context.Context, url, contentType string, body *bytes.Buffer, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", contentType)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("POST %s: %s", req.URL.Path, resp.Status)
	}
	return json.NewDecoder(resp.Body).Decode(answer)
}
