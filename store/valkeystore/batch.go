package valkeystore

import (
	"context"
	"encoding/binary"
	"runtime"
	"time"
	"unsafe"
)

const (
	// laneWidth is how many batches of one lane are in flight at once: the server
	// runs one while the next is being filled and sent. No timer is involved, so
	// a lone caller waits for nobody.
	laneWidth = 2

	// These keep a script from holding up the server for more than a millisecond
	// or two.
	maxBatchOps   = 128
	maxBatchKeys  = 256
	maxBatchBytes = 64 << 10
)

// A route says which operations may share a script call.
type route struct {
	conn *connection
	slot uint16 // 0 except on Cluster
	ack  bool
}

// A lane is the batches of one route that wait to be sent. It exists while it has
// senders. Store.mu guards it.
type lane struct {
	waiting []*batch
	senders int
}

// A batch is a call that operations join until it is sealed. Store.mu guards it
// until then.
type batch struct {
	call
	sealed bool
	ops    int
	parts  parts
	body   []byte
	lists  []string // the keys that are not strings; they go last
}

// add appends r to the batch, and returns its position among the operations and
// in the body.
func (b *batch) add(r *request) (index, offset int) {
	if b.body == nil {
		b.body = make([]byte, 2, 2+len(r.body)) // seal fills in the first two
	}
	index, offset = b.ops, len(b.body)
	b.ops++
	b.parts |= r.parts
	b.body = append(b.body, r.body...)
	binary.LittleEndian.PutUint32(b.body[offset+3:], uint32(len(r.body)))
	for _, ref := range r.refs {
		names := &b.keys
		if ref.list {
			names = &b.lists
		}
		binary.LittleEndian.PutUint16(b.body[offset+ref.at:], position(names, r.names[ref.from:ref.to], len(r.prefix)+1))
	}
	return index, offset
}

// position returns where name is among names, from 1, and adds it if it is new.
// Names begin to differ at the given byte.
func position(names *[]string, name []byte, differ int) uint16 {
	for i, known := range *names {
		if known[differ] == name[differ] && known == string(name) {
			return uint16(i + 1)
		}
	}
	*names = append(*names, string(name))
	return uint16(len(*names))
}

// accepts keeps out a latecomer, who would lose too much of its own timeout by
// sharing the batch's deadline.
func (b *batch) accepts(r *request, began, timeout time.Duration) bool {
	return !b.sealed && b.ops < maxBatchOps && len(b.keys)+len(r.refs) <= maxBatchKeys &&
		len(b.body)+len(r.body) <= maxBatchBytes && (began-b.began).Abs() < timeout/16
}

// encode turns a batch that nothing more can join into its call's arguments.
func (b *batch) encode() {
	binary.LittleEndian.PutUint16(b.body, uint16(len(b.keys)))
	b.keys = append(b.keys, b.lists...)
	b.args = []string{unsafe.String(unsafe.SliceData(b.body), len(b.body))}
	b.script = b.store.scriptOf(b.parts)
}

// A ticket is one caller's passage through the store.
type ticket struct {
	route
	node  *node
	began time.Duration
	// insistent passes an open breaker, for a give-back.
	insistent bool
}

func (s *Store) newTicket(conn *connection, d *digest, began time.Duration) ticket {
	t := ticket{route: route{conn: conn, ack: s.replicas > 0}, began: began}
	if conn.cluster {
		t.slot = d.slot()
	}
	t.node = s.nodeOf(conn, t.slot, began)
	return t
}

// do runs r in the next batch of its route, frees it, and returns its answer,
// which has at least size bytes. unacked is as in [outcome].
func (s *Store) do(ctx context.Context, t *ticket, r *request, size int) (answer string, unacked, err error) {
	b, index, offset, err := s.join(t, r)
	if s.freeRequest(r); err != nil {
		return "", nil, err
	}
	if ended := ctx.Done(); ended != nil {
		select {
		case <-b.done:
		case <-ended:
			if s.withdraw(b, offset) {
				return "", nil, ctx.Err()
			}
		}
	}
	if <-b.done; b.err != nil {
		return "", nil, b.err
	}
	answer, err = s.answerOf(&b.reply, index, size)
	return answer, b.unacked, err
}

func (s *Store) join(t *ticket, r *request) (b *batch, index, offset int, err error) {
	if !t.insistent {
		if err := t.node.breaker.check(t.began, s.timeout); err != nil {
			return nil, 0, 0, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, 0, 0, errClosed
	}
	l := s.lanes[t.route]
	if l == nil {
		l = &lane{}
		s.lanes[t.route] = l
	}
	if n := len(l.waiting); n > 0 && l.waiting[n-1].accepts(r, t.began, s.timeout) {
		b = l.waiting[n-1]
	} else {
		b = &batch{call: call{store: s, conn: t.conn, node: t.node, ack: t.ack}}
		b.start(t.began, s.timeout)
		for len(l.waiting) > 0 && l.waiting[0].finished.Load() {
			l.pop() // the senders are stuck, and these have timed out
		}
		if l.waiting = append(l.waiting, b); l.senders < laneWidth {
			l.senders++
			route := t.route
			s.workers.Go(func() { s.drain(route, l) })
		}
	}
	index, offset = b.add(r)
	return b, index, offset, nil
}

// withdraw takes an operation out of a batch, unless that is on its way.
func (s *Store) withdraw(b *batch, offset int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !b.sealed {
		b.body[offset] = opSkip
	}
	return !b.sealed
}

func (l *lane) pop() *batch {
	b := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	return b
}

// drain sends the batches of a lane until there are none.
func (s *Store) drain(r route, l *lane) {
	for {
		b := s.next(r, l)
		if b == nil {
			return
		}
		if b.acquire() {
			b.encode()
			b.send()
		}
		if b.ops > 1 {
			runtime.Gosched() // the callers just answered may join the next batch
		}
	}
}

func (s *Store) next(r route, l *lane) *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(l.waiting) > 0 {
		b := l.pop()
		b.sealed = true
		return b
	}
	if l.senders--; l.senders == 0 {
		delete(s.lanes, r)
	}
	return nil
}
