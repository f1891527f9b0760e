package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestFlagsPointItAtAnyAPI(t *testing.T) {
	t.Parallel()
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer s3cret-for-crm" || r.Header.Get("X-Api-Key") != "" || r.FormValue("n") != "2" {
			t.Errorf("the CRM got %s with %v", r.URL, r.Header)
		}
		switch r.FormValue("p") {
		case "", "1":
			w.Header().Set("Link", "<?p=2&n=2>; rel=next")
			fmt.Fprint(w, "{\"next\":\"?p=2&n=2\",\"cursor\":2,\"rows\":[{\n\"id\": 2,\n\"p\":{\"mail\":\"a+b/c &<é>@x\"}}]}")
		case "2":
			fmt.Fprint(w, `{"rows":[{"id":3,"p":{"mail":"unknown"}},{"id":4}]}`)
		default:
			fmt.Fprint(w, `{"rows":[]}`)
		}
	}))
	defer crm.Close()
	var revoked atomic.Bool
	people := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Api-Key") != "s3cret-for-lookups" || r.Header.Get("Authorization") != "":
			t.Errorf("the lookup got %v", r.Header)
		case r.URL.Path == "/unknown" && revoked.Swap(false):
			http.Error(w, `{"message":"s3cret-for-lookups is revoked"}`, http.StatusUnauthorized)
		case r.URL.Path == "/unknown":
			http.NotFound(w, r)
		default:
			fmt.Fprintf(w, "[\n%q, %s]", r.URL.Path, r.FormValue("id"))
		}
	}))
	defer people.Close()

	const want = `{"contact":{"id":2,"p":{"mail":"a+b/c &<é>@x"}},"enrichment":["/a+b/c &<é>@x",2]}
{"contact":{"id":3,"p":{"mail":"unknown"}},"error":"the lookup gave status 404"}
{"contact":{"id":4},"error":"the contact has no {p.mail}"}
`
	for _, paging := range []string{"link", "url -next next", "cursor -param p -next cursor", "last-id -param p -next id", "page -param p", "offset -param p -first 1"} {
		out := tempOut(t)
		args := append(strings.Fields("-items rows -size 2 -size-param n -paging "+paging), "-url", crm.URL, "-enrich", people.URL+"/{p.mail}?id={id}")
		revoked.Store(true)
		start(t, out, args...).want(t, 1, "401", "rows saved: 1")
		start(t, out, args...).want(t, 0, "3 rows, 2 of them")
		if got := read(t, out); got != want || strings.Contains(read(t, out+".resume"), "s3cret") {
			t.Errorf("-paging %s wrote:\n%s", paging, got)
		}
	}
	start(t, tempOut(t), "-url", crm.URL+"?n=2").want(t, 1, "-items")
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Parallel()
	for args, text := range map[string]string{
		"-paging cursor":                "with -param and -next",
		"-next next":                    "link alone",
		"-workers 0":                    "at least 1",
		"-url /contacts?key=s3cret":     "whole URLs",
		"-enrich http://127.0.0.1/{id}": "needs -url",
		"contacts.jsonl":                "only flags",
	} {
		start(t, tempOut(t), strings.Fields(args)...).want(t, 2, text)
	}
}
