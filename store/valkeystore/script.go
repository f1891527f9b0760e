package valkeystore

import (
	"cmp"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/weirkit/weir/policy"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// A script is Lua that is ready to send.
type script struct{ source, sha string }

// newScript puts body into lua/call.lua, which says what body may rely on. If
// body starts with a "#!lua" line, the script has its flags.
func newScript(body string) *script {
	// The line makes a full server refuse the script before its first write.
	shebang := "#!lua"
	if strings.HasPrefix(body, shebang) {
		shebang, body, _ = strings.Cut(body, "\n")
	}
	source := shebang + "\n" + strings.Replace(luaFile("call"), "--[[body]]", body, 1)
	sum := sha1.Sum([]byte(source))
	return &script{source: source, sha: hex.EncodeToString(sum[:])}
}

func luaFile(name string) string {
	text, _ := luaFiles.ReadFile("lua/" + name + ".lua") // the names are constants
	return string(text)
}

// parts is a set of the files that a batch's script needs. A server builds every
// function of a script anew for each call, so a batch sends no more than it uses.
type parts uint16

const (
	partBucket parts = 1 << iota
	partLeaky
	partWindow
	partLog
	partLease
	partRetry
	partSettle
	partNote
	partAdmin
	// partGeneral is any operation but a take of one charge. A batch that is
	// only such takes, on token buckets, gets the short script in lua/quick.lua.
	partGeneral
	allParts = partGeneral<<1 - 1

	partCounters = partBucket | partLeaky | partWindow | partLog | partLease
)

// partOf returns the part for an algorithm, or 0 if there is none.
func partOf(a policy.Algorithm) parts {
	if a < policy.AlgorithmTokenBucket || a > policy.AlgorithmConcurrency {
		return 0
	}
	return partBucket << (a - policy.AlgorithmTokenBucket)
}

func (s *Store) scriptOf(p parts) *script {
	if p != partBucket {
		p |= partGeneral
	}
	if sc := s.scripts[p].Load(); sc != nil {
		return sc
	}
	files := []string{"batch", "exact", "quick"}
	if p != partBucket {
		files = generalFiles(p)
	}
	var body strings.Builder
	for _, name := range files {
		body.WriteString(luaFile(name))
	}
	sc := newScript(inlineConstants(body.String()))
	s.scripts[p].Store(sc)
	return sc
}

func generalFiles(p parts) (names []string) {
	for _, file := range [...]struct {
		name   string
		serves parts
	}{
		{"batch", allParts},
		{"state", allParts},
		{"exact", partBucket | partLeaky},
		{"meter", partBucket | partLeaky | partWindow},
		{"bucket", partBucket},
		{"leaky", partLeaky},
		{"window", partWindow},
		{"log", partLog},
		{"lease", partLease},
		{"mark", partRetry | partSettle},
		{"retry", partRetry},
		{"take", partCounters},
		{"settle", partSettle},
		{"admin", partAdmin},
		{"note", partNote},
		{"run", allParts},
	} {
		if p&file.serves != 0 {
			names = append(names, file.name)
		}
	}
	return names
}

// inlineConstants replaces the names of each line like "local A, B = 1, 'b'" by
// their values. Lua has no constants: each local that a function refers to costs
// an allocation on every call.
func inlineConstants(source string) string {
	values := make(map[string]string)
	declaration := regexp.MustCompile(`(?m)^local ([A-Z_, ]+) = (.*?)( --.*)?$`)
	source = declaration.ReplaceAllStringFunc(source, func(line string) string {
		sides := declaration.FindStringSubmatch(line)
		literals := strings.Split(sides[2], ", ")
		for i, name := range strings.Split(sides[1], ", ") {
			values[name] = "(" + literals[i] + ")"
		}
		return ""
	})
	// Quoted text is matched so that it is passed over.
	return regexp.MustCompile(`'[^'\s]*'|\b[A-Z_]+\b`).ReplaceAllStringFunc(source, func(word string) string {
		return cmp.Or(values[word], word)
	})
}
