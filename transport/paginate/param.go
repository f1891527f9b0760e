package paginate

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Param is a place in the request for a cursor, a count or a page size. It
// replaces any value that the request has there. Make one with [Query], [Header]
// or [Body].
type Param struct {
	place place
	name  string
}

// A place goes into fingerprints and resume points, so its text must not change.
type place string

const (
	inQuery  place = "query"
	inHeader place = "header"
	inBody   place = "body"
)

// Query is the named parameter of the URL's query.
func Query(name string) Param { return Param{inQuery, name} }

// Header is the named header of the request.
func Header(name string) Param { return Param{inHeader, http.CanonicalHeaderKey(name)} }

// Body is the value at path in the request's body, which must be a JSON object or
// empty. Objects on the way are made as needed, so GraphQL's
// Body("variables.after") works whether or not the request has variables.
func Body(path string) Param { return Param{inBody, path} }

func (p Param) valid() bool { return p.name != "" }
func (p Param) id() string  { return string(p.place) + " " + p.name }

// A draft is the part of a request that changes from page to page.
type draft struct {
	url    url.URL
	header http.Header
	body   []byte
}

func (d *draft) set(p Param, value json.RawMessage) (err error) {
	switch p.place {
	case inQuery:
		// url.Values would reorder and respell the rest, and drop what has a semicolon.
		pairs := slices.DeleteFunc(splitQuery(d.url.RawQuery), func(q pair) bool { return q.name == p.name })
		d.url.RawQuery = joinQuery(append(pairs, newPair(p.name, plain(value))))
	case inHeader:
		d.header.Set(p.name, plain(value))
	case inBody:
		if d.body, err = setPath(trimJSON(d.body), p.name, value); err != nil {
			return invalid("cannot set %q in the request's body: %v", p.name, err)
		}
		if d.header.Get("Content-Type") == "" {
			d.header.Set("Content-Type", "application/json")
		}
	}
	return nil
}

// A pair is one parameter of a query, both decoded and as it was written.
type pair struct{ name, value, raw string }

func newPair(name, value string) pair {
	// OData servers expect the dollar of $skip and $top as it is.
	return pair{name, value, strings.ReplaceAll(url.QueryEscape(name), "%24", "$") + "=" + url.QueryEscape(value)}
}

func splitQuery(query string) []pair {
	var pairs []pair
	for raw := range strings.SplitSeq(query, "&") {
		if raw != "" {
			name, value, _ := strings.Cut(raw, "=")
			pairs = append(pairs, pair{unescape(name), unescape(value), raw})
		}
	}
	return pairs
}

func joinQuery(pairs []pair) string {
	raws := make([]string, len(pairs))
	for i, q := range pairs {
		raws[i] = q.raw
	}
	return strings.Join(raws, "&")
}

func unescape(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}
