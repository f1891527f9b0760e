package transport

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/weirkit/weir/policy"
)

// JSONUsage returns a [Rule.Actual] that adds up the whole numbers in the named
// JSON fields, at any depth. Of each it takes the last in the body, so it also
// reads a stream of events that reports a running total. If any field is absent,
// the estimate stays.
//
// OpenAI's is JSONUsage("total_tokens"), and Anthropic's
// JSONUsage("input_tokens", "output_tokens").
func JSONUsage(fields ...string) ActualFunc {
	keys := make([][]byte, len(fields))
	for i, field := range fields {
		keys[i] = []byte(`"` + field + `"`)
	}
	return func(_ *http.Response, body []byte) (cost int64, ok bool) {
		for _, key := range keys {
			n, ok := lastNumber(body, key)
			if !ok {
				return 0, false
			}
			cost = min(cost+n, policy.MaxAmount)
		}
		return cost, len(keys) > 0
	}
}

// lastNumber searches instead of parsing, because the middle of the body may be
// missing. Text that a model wrote cannot match: its quotes are escaped.
func lastNumber(body, key []byte) (int64, bool) {
	const space = " \t\r\n"
	for end := len(body); ; {
		if end = bytes.LastIndex(body[:end], key); end < 0 {
			return 0, false
		}
		value, isKey := bytes.CutPrefix(bytes.TrimLeft(body[end+len(key):], space), []byte(":"))
		value = bytes.TrimLeft(value, space)
		length := bytes.IndexAny(value, ",}"+space)
		if !isKey || length < 0 || end > 0 && body[end-1] == '\\' {
			continue
		}
		if n, err := strconv.ParseUint(string(value[:length]), 10, 63); err == nil {
			return min(int64(n), policy.MaxAmount), true
		}
	}
}
