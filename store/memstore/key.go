package memstore

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"unsafe"
)

// A key is a user's key in fixed size: its length and bytes, or digestMark and
// its SHA-256. A UUID or an IPv6 address fits undigested, and a table of keys
// has no pointers for the garbage collector to follow.
type key [40]byte

const digestMark = 0xff

// A place is a key with its hash, whose top byte picks the shard.
type place struct {
	key  key
	hash uint64
}

type (
	keyHead [24]byte
	keyTail [16]byte
)

func (p *place) head() *keyHead { return (*keyHead)(p.key[:]) }
func (p *place) tail() keyTail  { return keyTail(p.key[len(keyHead{}):]) }

func (h *keyHead) hasTail() bool { return int(h[0]) >= len(h) }

// equals is ==, without the call that the compiler would make for this size.
func (h *keyHead) equals(other *keyHead) bool {
	word := binary.LittleEndian
	return word.Uint64(h[:]) == word.Uint64(other[:]) && word.Uint64(h[8:]) == word.Uint64(other[8:]) && word.Uint64(h[16:]) == word.Uint64(other[16:])
}

func (s *Store) locate(p *place, text string) {
	if len(text) < len(p.key) {
		p.key[0] = byte(len(text))
		copy(p.key[1:], text)
		p.hash = maphash.String(s.seed, text)
		return
	}
	s.locateDigest(p, sha256.Sum256(unsafe.Slice(unsafe.StringData(text), len(text))))
}

func (s *Store) locateDigest(p *place, digest [32]byte) {
	p.key[0] = digestMark
	copy(p.key[1:], digest[:])
	p.hash = maphash.Bytes(s.seed, p.key[:])
}
