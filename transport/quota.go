package transport

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/transport/internal/quota"
)

// A Quota is what a response says of one of the provider's limits.
type Quota struct {
	// Name tells it from the provider's other quotas. The built-in names come from
	// the headers, and may change between releases.
	Name string
	// Limit is the whole allowance, or 0 if the response does not say.
	Limit int64
	// Remaining is what is left after this request.
	Remaining int64
	// Reset is the time until more is allowed, or 0 if the response does not say.
	Reset time.Duration

	scope      quota.Scope
	weighted   bool // it counts something other than requests
	concurrent bool // it counts requests in progress, and is out of date on arrival
}

func (q *Quota) reading() quota.Reading {
	reset, _ := believed(q.Reset)
	return quota.Reading{
		ID: quota.Hash(q.Name), Scope: q.scope, Weighted: q.weighted,
		Limit: min(max(q.Limit, 0), policy.MaxAmount), Remaining: min(q.Remaining, policy.MaxAmount), Reset: reset,
	}
}

// maxQuotas bounds what is read from one response.
const maxQuotas = 32

// plainPrefixes start the headers that do not say which quota they speak of.
var plainPrefixes = [...]string{"X-Ratelimit-", "Ratelimit-", "X-Rate-Limit-", "Rate-Limit-"}

// readQuotas appends the quotas in a header. A zero now is the present.
func readQuotas(quotas []Quota, h http.Header, now time.Time) []Quota {
	if age, _ := parseCount(first(h["Age"])); age > 0 || h["X-From-Cache"] != nil {
		return quotas // a cache is repeating old news
	}
	for name, values := range h {
		if len(values) == 0 || len(quotas) >= maxQuotas {
			continue
		}
		before, after, remaining := strings.Cut(name, "Remaining")
		switch {
		case !strings.Contains(name, "imit") && !(remaining && strings.Contains(name, "Quota")):
		case remaining:
			quotas = family{h, before, after}.read(quotas, values, now)
		case name == "Ratelimit" && !strings.Contains(values[0], "remaining="):
			quotas = readIETF(quotas, values, h["Ratelimit-Policy"])
		case strings.IndexByte(values[0], '/') > 0:
			quotas = readFractions(quotas, name, values[0])
		case strings.IndexByte(values[0], '=') > 0:
			quotas = readPairs(quotas, name, values[0], h, now)
		}
	}
	return quotas
}

// A family is the headers whose names differ in one word, such as
// X-Ratelimit-Remaining-Tokens and X-Ratelimit-Reset-Tokens.
type family struct {
	h             http.Header
	before, after string
}

// get returns the first member that has one of the words.
func (f family) get(words ...string) []string {
	var buf [96]byte
	for _, word := range words {
		if values := f.h[string(append(append(append(buf[:0], f.before...), word...), f.after...))]; len(values) > 0 {
			return values
		}
	}
	return nil
}

func (f family) read(quotas []Quota, remaining []string, now time.Time) []Quota {
	q := Quota{Name: f.before, scope: quota.General}
	if f.after != "" || !slices.Contains(plainPrefixes[:], f.before) {
		q.Name, q.scope = f.before+f.after, quota.Wide
		q.weighted = namesWeight(q.Name)
		q.concurrent = strings.Contains(q.Name, "Concurren")
	}
	if resource := first(f.get("Resource", "Bucket", "Name")); resource != "" {
		q.Name, q.scope = q.Name+resource, quota.Apart
		if resource == "core" || f.get("Name") != nil { // GitHub's and GitLab's cover most routes
			q.scope = quota.Wide
		}
	}
	limits, resets := f.get("Limit", "Max", "Total"), f.get("Reset-After", "Reset", "Resets")
	for i := 0; len(quotas) < maxQuotas; i++ { // some providers list several quotas in each header
		text, more := item(remaining, i)
		if !more {
			break
		}
		var ok bool
		if i > 0 {
			q.Name += "'"
		}
		if q.Remaining, ok = parseCount(text); !ok {
			continue
		}
		limit, _ := item(limits, i)
		if q.Limit, ok = parseCount(limit); ok && q.Limit == 0 && i > 0 {
			continue // in a list, that is no limit
		}
		reset := first(resets) // a date has a comma of its own
		if _, several := item(remaining, 1); several {
			reset, _ = item(resets, i)
		}
		if q.Reset, ok = parseWait(reset, f.h, now); !ok {
			q.Reset = f.span()
		}
		quotas = append(quotas, q)
	}
	return quotas
}

// span reads the resets that name their unit.
func (f family) span() time.Duration {
	if d, ok := parseSpan(first(f.get("Reset-Ms", "Reset-After-Ms", "Interval-Milliseconds")), time.Millisecond); ok {
		return d
	}
	d, _ := parseSpan(first(f.get("Reset-In", "Reset-Seconds", "Interval-Seconds")), time.Second)
	return d
}

// item returns the ith item of a list that is spread over the lines of a header.
func item(lines []string, i int) (text string, ok bool) {
	for _, line := range lines {
		for more := true; more; i-- {
			if text, line, more = strings.Cut(line, ","); i == 0 {
				return text, true
			}
		}
	}
	return "", false
}

func namesWeight(name string) bool {
	for _, unit := range [...]string{"Tokens", "Complexity", "Cost", "Points", "Credits", "Bytes"} {
		if strings.Contains(name, unit) {
			return true
		}
	}
	return false
}

// readIETF reads the RateLimit field of drafts 8 and later.
func readIETF(quotas []Quota, fields, policies []string) []Quota {
	known := namedItems(policies)
	for _, field := range namedItems(fields) {
		q := Quota{Name: field.name, scope: quota.Wide}
		var ok bool
		if q.Remaining, ok = field.count("a", "r"); !ok || len(quotas) >= maxQuotas {
			continue
		}
		if seconds, _ := field.count("w", "t"); seconds <= int64(maxHint/time.Second) {
			q.Reset = time.Duration(seconds) * time.Second
		}
		cost, _ := field.count("c")
		for _, p := range known {
			if p.name == q.Name {
				q.Limit, _ = p.count("q")
				unit, _ := p.params.Get("qu")
				q.weighted, q.concurrent = unit == "content-bytes", unit == "concurrent-requests"
			}
		}
		q.weighted = q.weighted || cost > 1
		quotas = append(quotas, q)
	}
	return quotas
}

type namedItem struct {
	name   string
	params *httpsfv.Params
}

func namedItems(lines []string) (items []namedItem) {
	if len(lines) == 0 {
		return nil
	}
	list, _ := httpsfv.UnmarshalList(lines) // a malformed field is ignored whole
	for _, member := range list {
		it, _ := member.(httpsfv.Item)
		switch name := it.Value.(type) {
		case string:
			items = append(items, namedItem{strings.ToLower(name), it.Params})
		case httpsfv.Token:
			items = append(items, namedItem{strings.ToLower(string(name)), it.Params})
		}
	}
	return items
}

// count returns the first of the parameters that is a whole number, 0 or more.
func (it namedItem) count(names ...string) (int64, bool) {
	for _, name := range names {
		value, _ := it.params.Get(name)
		if n, ok := value.(int64); ok && n >= 0 {
			return n, true
		}
	}
	return 0, false
}

func isSeparator(r rune) bool { return r == ',' || r == ';' }

// readPairs reads "limit=80, remaining=0, reset=27", as in draft 7.
func readPairs(quotas []Quota, name, value string, h http.Header, now time.Time) []Quota {
	q, found := Quota{Name: name, scope: quota.Apart}, false
	if name == "Ratelimit" {
		q.scope = quota.General
	}
	for pair := range strings.FieldsFuncSeq(value, isSeparator) {
		switch key, text, _ := strings.Cut(strings.TrimSpace(pair), "="); key {
		case "remaining":
			q.Remaining, found = parseCount(text)
		case "limit", "total":
			q.Limit, _ = parseCount(text)
		case "reset", "resets":
			q.Reset, _ = parseWait(text, h, now)
		}
	}
	if !found {
		return quotas
	}
	return append(quotas, q)
}

// readFractions reads what is used over what is allowed: "1/40", or
// "api-usage=310/15000; per-app=12/400(note)".
func readFractions(quotas []Quota, name, value string) []Quota {
	for part := range strings.FieldsFuncSeq(value, isSeparator) {
		part, _, _ = strings.Cut(part, "(")
		label := strings.IndexByte(part, '=') + 1
		usedText, limitText, _ := strings.Cut(part[label:], "/")
		used, hasUsed := parseCount(usedText)
		// A header that only states a rate, as in "100/60", is not a fraction.
		stated := slices.ContainsFunc(plainPrefixes[:], func(prefix string) bool { return strings.HasPrefix(name+"-", prefix) })
		if limit, _ := parseCount(limitText); hasUsed && limit > 0 && !stated && len(quotas) < maxQuotas {
			quotas = append(quotas, Quota{Name: name + strings.TrimSpace(part[:label]), Limit: limit, Remaining: max(limit-used, 0), scope: quota.Wide})
		}
	}
	return quotas
}
