package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"github.com/weirkit/weir/adapters/nethttp"
	"github.com/weirkit/weir/transport/paginate"
)

// firstID is past 2^53, where an id that went through a float would be wrong.
const firstID int64 = 9_007_199_254_740_993

// useStandIns starts two rate-limited APIs on loopback, and points s at them.
func useStandIns(s *settings) (stop func()) {
	crm := httptest.NewServer(nethttp.PerIP(10, time.Second)(standInCRM(int64(s.contacts))))
	people := httptest.NewServer(nethttp.PerIP(1000, time.Second)(http.HandlerFunc(standInLookup)))
	s.url, s.enrich, s.total = fmt.Sprintf("%s/contacts?list=%d", crm.URL, s.contacts), people.URL+"/people/{email}", "total"
	s.listing = paginate.Config{
		Scheme: paginate.LastID(paginate.Query("after"), "id"), Items: "data", HasMore: "has_more",
		Size: 500, SizeParam: paginate.Query("limit"),
	}
	return func() { crm.Close(); people.Close() }
}

// standInCRM sends at most 200 contacts a page, whatever is asked for.
func standInCRM(total int64) http.HandlerFunc {
	type contact struct {
		ID    int64  `json:"id"`
		Name  string `json:"name"`
		Email string `json:"email"`
	}
	return func(w http.ResponseWriter, r *http.Request) {
		var from int64
		if after, err := strconv.ParseInt(r.FormValue("after"), 10, 64); err == nil {
			from = after - firstID + 1
		}
		limit, _ := strconv.ParseInt(r.FormValue("limit"), 10, 64)
		to := min(from+min(max(limit, 1), 200), total)
		contacts := []contact{}
		for n := from; n < to; n++ {
			contacts = append(contacts, contact{firstID + n, fmt.Sprint("Contact ", n+1), fmt.Sprintf("contact%d@company%d.example", n+1, n%97)})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"data": contacts, "has_more": to < total, "total": total})
	}
}

func standInLookup(w http.ResponseWriter, r *http.Request) {
	email := strings.TrimPrefix(r.URL.Path, "/people/")
	_, domain, _ := strings.Cut(email, "@")
	_ = json.NewEncoder(w).Encode(map[string]string{"email": email, "company": strings.TrimSuffix(domain, ".example")})
}
