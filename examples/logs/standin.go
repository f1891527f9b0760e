package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

// A standIn plays Elasticsearch's bulk endpoint. Past its capacity it still
// answers 200, with a 429 for each item that it has no room for.
type standIn struct {
	capacity policy.Limit
	limiter  *weir.Limiter
	start    time.Time

	mu      sync.Mutex
	slots   []slot
	indexed map[slog.Level]int
}

// A slot counts the items that arrived in one row of the chart.
type slot struct{ writes, refused int }

// newStandIn returns a server that indexes perSecond items, and can queue a fifth
// of a second's.
func newStandIn(perSecond int64) *standIn {
	return &standIn{
		capacity: policy.TokenBucket("indexing", perSecond, time.Second).WithBurst(perSecond / 5),
		limiter:  weir.New(nil, nil), start: time.Now(), indexed: map[slog.Level]int{},
	}
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var entries []entry
	for lines := json.NewDecoder(r.Body); lines.More(); {
		var action struct{}
		var e entry
		if lines.Decode(&action) != nil || lines.Decode(&e) != nil {
			http.Error(w, "each item needs an action line and a document line", http.StatusBadRequest)
			return
		}
		entries = append(entries, e)
	}
	answer := bulkResponse{Items: make([]bulkItem, len(entries))}
	s.mu.Lock()
	row := int(time.Since(s.start) / rowLength)
	for len(s.slots) <= row {
		s.slots = append(s.slots, slot{})
	}
	for i, e := range entries {
		s.slots[row].writes++
		if d, _ := s.limiter.Allow(r.Context(), s.capacity.Charge("node", 1)); d.Allowed {
			answer.Items[i].Create.Status = http.StatusCreated
			s.indexed[e.Level]++
		} else {
			answer.Items[i].Create.Status, answer.Errors = http.StatusTooManyRequests, true
			s.slots[row].refused++
		}
	}
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}
