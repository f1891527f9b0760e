package job

import (
	"regexp"
	"strings"

	"github.com/weirkit/weir/store"
)

var (
	// Of a URL only the scheme and host are safe: webhooks keep secrets in paths.
	urlInText   = regexp.MustCompile(`([a-zA-Z][a-zA-Z0-9+.-]*://)(?:[^\s"/?#]*@)?([^\s"/?#]*)((?:\\"|[^\s"])*)`)
	queryInText = regexp.MustCompile(`\?[^\s"=?]+=(?:\\"|[^\s"])*`)
	tokenInText = regexp.MustCompile(tokenPrefix + `[A-Z2-7]{27,}`)
)

// errorText returns what is stored and reported of a job's error.
func errorText(err error) string {
	text := err.Error()
	text = text[:min(len(text), 16*store.MaxJobText)]
	text = urlInText.ReplaceAllStringFunc(text, func(u string) string {
		parts := urlInText.FindStringSubmatch(u)
		if len(parts[3]) > 1 {
			parts[3] = "/…"
		}
		return parts[1] + parts[2] + parts[3]
	})
	text = queryInText.ReplaceAllLiteralString(text, "?…")
	text = strings.ToValidUTF8(tokenInText.ReplaceAllLiteralString(text, "…"), "\uFFFD")
	if len(text) > store.MaxJobText {
		text = strings.ToValidUTF8(text[:store.MaxJobText-len("…")], "") + "…"
	}
	return text
}
