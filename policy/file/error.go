package file

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirkit/weir/policy"
)

// An Error lists what is wrong with a file's content. It matches
// [policy.ErrInvalid].
type Error struct {
	// Path names the file.
	Path string
	// Faults has at least one fault, in order of line.
	Faults []Fault
}

// A Fault is one thing that is wrong with a file.
type Fault struct {
	// Line is counted from 1. It is 0 for a fault of the whole file.
	Line int
	// Message says what is wrong and what would be right.
	Message string
}

func newError(path string, faults []Fault) *Error {
	slices.SortStableFunc(faults, func(a, b Fault) int { return a.Line - b.Line })
	return &Error{Path: path, Faults: faults}
}

// Error returns a line of the form "path:line: message" for each fault.
func (e *Error) Error() string {
	lines := make([]string, len(e.Faults))
	for i, f := range e.Faults {
		lines[i] = e.Path + ": " + f.Message
		if f.Line > 0 {
			lines[i] = fmt.Sprintf("%s:%d: %s", e.Path, f.Line, f.Message)
		}
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns [policy.ErrInvalid].
func (e *Error) Unwrap() error { return policy.ErrInvalid }

// choices says what may be written in place of word: the choice that it is a
// slip for, or else all of them.
func choices(word string, all []string) string {
	if len(word) < 64 {
		for slips := range min((len(word)+1)/2, 3) {
			for _, choice := range all {
				if within(strings.ToLower(word), strings.ToLower(choice), slips) {
					return fmt.Sprintf("did you mean %q?", choice)
				}
			}
		}
	}
	return "it must be " + list(all, "or")
}

// within reports whether n edits of one byte can make a into b.
func within(a, b string, n int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= n
	}
	return n > 0 && (within(a[1:], b, n-1) || within(a, b[1:], n-1) || within(a[1:], b[1:], n-1))
}

func list(words []string, conjunction string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}
