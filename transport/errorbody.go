package transport

import (
	"bytes"
	"encoding/json"
	"html"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// An errorBody is what the body of a failed response says. Providers nest their
// fields as they please, so each is found by its name alone.
type errorBody struct {
	message   string
	limited   bool // a code says that this is a rate limit
	spent     bool // a code says that an allowance is used up, which no short wait cures
	overQuota bool // a code speaks of a quota, which may be either

	header http.Header // hints, and the quota headers that a gateway passes on

	messageRank int
}

const maxBodyDepth = 8

func readErrorBody(text []byte) (b errorBody) {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) == 0 {
		return b
	}
	if text[0] == '<' { // HTML says nothing of use, and XML has two elements that do
		b.text("code", element(text, "Code"), 0)
		b.text("message", element(text, "Message"), 0)
		return b
	}
	if text[0] != '{' && text[0] != '[' {
		if utf8.Valid(text) {
			b.message = string(text)
		}
		return b
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) == nil {
		b.header = http.Header{}
		b.walk("", value, 0)
	}
	return b
}

// element returns the text of the first XML element of a name, or "".
func element(text []byte, name string) string {
	_, text, _ = bytes.Cut(text, []byte("<"+name+">"))
	text, _, _ = bytes.Cut(text, []byte("<"))
	return html.UnescapeString(string(text))
}

func (b *errorBody) walk(name string, value any, depth int) {
	if depth > maxBodyDepth {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			b.walk(key, value[key], depth+1)
		}
	case []any:
		for _, element := range value {
			b.walk(name, element, depth+1)
		}
	case json.Number:
		b.hint(name, string(value))
	case string:
		b.hint(name, value)
		b.text(fold(name), value, depth)
	}
}

func (b *errorBody) hint(name, value string) {
	switch folded := fold(name); {
	case folded == "retryafterms":
		b.header.Add("Retry-After-Ms", value)
	case folded == "retryafter" || folded == "retryafterseconds" || folded == "retrydelay":
		b.header.Add("Retry-After", value)
	case strings.Contains(folded, "ratelimit") && strings.Contains(name, "-"):
		b.header.Add(name, value)
	}
}

func (b *errorBody) text(name, value string, depth int) {
	if i := slices.Index([]string{"message", "errordescription", "errormessage", "detail", "error", "errors", "title"}, name); i >= 0 && value != "" {
		if rank := i*(maxBodyDepth+1) + depth; b.message == "" || rank < b.messageRank {
			b.message, b.messageRank = value, rank
		}
	}
	if !slices.Contains([]string{"code", "errorcode", "type", "errortype", "reason", "status", "error"}, name) || strings.Contains(value, " ") {
		return
	}
	// Only codes count here. A message may mention billing in a refusal that passes in seconds.
	code := fold(value)
	b.limited = b.limited || containsAny(code, "ratelimited", "ratelimitexceeded", "requestlimitexceeded", "throttl", "toomanyrequests", "resourceexhausted")
	b.spent = b.spent || containsAny(code, "insufficientquota", "insufficientcredit", "insufficientbalance", "spendlimit", "spendinglimit", "hardlimit", "dailylimitexceeded")
	b.overQuota = b.overQuota || containsAny(code, "quotaexceeded")
}

func (b *errorBody) speaksOfLimit() bool {
	return containsAny(fold(b.message), "secondaryratelimit", "ratelimitexceeded", "ratelimitreached", "ratelimited", "requestlimitreached", "toomanyrequests")
}

func containsAny(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// fold leaves the letters of a name, in lower case.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r |= 0x20; r >= 'a' && r <= 'z' {
			return r
		}
		return -1
	}, name)
}
