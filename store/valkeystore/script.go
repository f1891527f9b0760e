package valkeystore

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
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
	allParts = partAdmin<<1 - 1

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
	if sc := s.scripts[p].Load(); sc != nil {
		return sc
	}
	var body strings.Builder
	for _, file := range [...]struct {
		name   string
		serves parts
	}{
		{"batch", allParts},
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
			body.WriteString(luaFile(file.name))
		}
	}
	sc := newScript(body.String())
	s.scripts[p].Store(sc)
	return sc
}
