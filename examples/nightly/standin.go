package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	pages         = 6
	pageSize      = 100
	tokensPerPage = 6000
)

// A standIn answers for the CRM and the model, in the process. Pass nil in its
// place to call real ones.
type standIn struct{ calls atomic.Int64 }

func (s *standIn) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	w := httptest.NewRecorder()
	switch {
	case strings.HasPrefix(req.URL.Path, "/lists/"):
		page, _ := strconv.Atoi(req.URL.Query().Get("cursor"))
		var reply struct {
			Contacts []string `json:"contacts"`
			Next     int      `json:"next_cursor,omitempty"`
		}
		for i := range pageSize {
			reply.Contacts = append(reply.Contacts, fmt.Sprintf("contact-%d@example.com", page*pageSize+i))
		}
		reply.Next = (page + 1) % pages
		if err := json.NewEncoder(w).Encode(reply); err != nil {
			return nil, err
		}
	case s.calls.Add(1) == 4: // the model has a bad moment
		w.WriteHeader(http.StatusInternalServerError)
	default:
		fmt.Fprintf(w, `{"summary":"All is well.","usage":{"total_tokens":%d}}`, tokensPerPage)
	}
	return w.Result(), nil
}
