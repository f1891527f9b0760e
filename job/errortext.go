package job

import (
	"regexp"
	"strings"

	"github.com/weirkit/weir/store"
)

const urlStart = `((?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//)(?:[^\s"/?#]*@)?([^\s"/?#]+)`

var (
	// A URL ends at a space, unless it is in quotes as package net/url puts it.
	urlInText   = regexp.MustCompile(`"` + urlStart + `((?:\\.|[^"\\\n])*)|` + urlStart + `((?:\\"|[^\s"])*)`)
	queryInText = regexp.MustCompile(`\?[^\s"=?]+=(?:\\"|[^\s"])*`)
	tokenInText = regexp.MustCompile(tokenPrefix + `[A-Z2-7]{27,}`)
)

// errorText returns what is stored and reported of a job's error. Of a URL it keeps
// only the scheme and host, since webhooks have their secrets in the path.
func errorText(err error) string {
	text := err.Error()
	text = text[:min(len(text), 16*store.MaxJobText)]
	text = urlInText.ReplaceAllStringFunc(text, func(u string) string {
		m := urlInText.FindStringSubmatch(u)
		origin, rest := m[4]+m[5], m[6]
		if u[0] == '"' {
			origin, rest = `"`+m[1]+m[2], m[3]
		}
		if len(rest) > 1 {
			rest = "/…"
		}
		return origin + rest
	})
	text = queryInText.ReplaceAllLiteralString(text, "?…")
	text = strings.ToValidUTF8(tokenInText.ReplaceAllLiteralString(text, "…"), "\uFFFD")
	if len(text) > store.MaxJobText {
		text = strings.ToValidUTF8(text[:store.MaxJobText-len("…")], "") + "…"
	}
	return text
}
