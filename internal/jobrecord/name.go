package jobrecord

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weirkit/weir/policy"
)

// MaxName is the most bytes in a job's name.
const MaxName = 128

// ValidateName returns nil if name can name a kind of job, and otherwise an error
// that matches [policy.ErrInvalid].
func ValidateName(name string) error {
	if name == "" || len(name) > MaxName || strings.Contains(name, ":") || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%w job name %.140q: it must be 1 to %d bytes of text, with no colon or control character", policy.ErrInvalid, name, MaxName)
	}
	return nil
}
