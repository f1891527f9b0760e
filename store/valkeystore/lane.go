package valkeystore

import (
	"context"
	"runtime"
	"time"
)

// laneWidth is how many batches of one lane are in flight at once: the server
// runs one and has the next at hand, while the callers of a third are woken. No
// timer is involved, so a lone caller waits for nobody.
const laneWidth = 3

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
	ops     int // waiting or in flight
	// lastSize is the best guess at the next batch's.
	lastSize batchSize
}

// smallBatch is the size below which a call's own cost is too much of the whole.
const smallBatch = 16

type batchSize struct{ body, keys int }

// A ticket is one caller's passage through the store.
type ticket struct {
	route
	node  *node
	began time.Duration
	// insistent passes an open breaker and a store that is closing. It is for a
	// give-back, whose caller has entered the store.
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
	p, err := s.join(t, r)
	if s.freeRequest(r); err != nil {
		return "", nil, err
	}
	b := p.batch
	if p.alone != nil {
		s.sendAlone(t.route, p.alone, b)
	} else if ended := ctx.Done(); ended != nil {
		select {
		case <-b.done:
		case <-ended:
			if s.withdraw(b, p.offset) {
				return "", nil, ctx.Err()
			}
		}
	}
	if <-b.done; b.err != nil {
		return "", nil, b.err
	}
	answer, err = s.answerOf(&b.reply, p.index, size)
	return answer, b.unacked, err
}

// A place is where an operation is in a batch.
type place struct {
	batch         *batch
	index, offset int
	// alone is the lane, if the caller has become its sender.
	alone *lane
}

func (s *Store) join(t *ticket, r *request) (p place, err error) {
	if !t.insistent {
		if err := t.node.breaker.check(t.began, s.timeout); err != nil {
			return p, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed && !t.insistent {
		return p, errClosed
	}
	l := s.lanes[t.route]
	if l == nil {
		l = &lane{}
		s.lanes[t.route] = l
	}
	if n := len(l.waiting); n > 0 && l.balances(l.waiting[n-1]) && l.waiting[n-1].accepts(r, t.began, s.timeout) {
		p.batch = l.waiting[n-1]
	} else {
		p.batch = s.newBatch(t, l.lastSize)
		if l.senders == 0 && !t.ack && t.conn.solo.ready(t.began) {
			p.alone, l.senders = l, 1
			s.workers.Add(1)
		} else {
			s.enqueue(t.route, l, p.batch)
		}
	}
	l.ops++
	p.index, p.offset = p.batch.add(r)
	return p, nil
}

func (s *Store) enqueue(r route, l *lane, b *batch) {
	for len(l.waiting) > 0 && l.waiting[0].finished.Load() {
		l.ops -= l.pop().ops // the senders are stuck, and these have timed out
	}
	if l.waiting = append(l.waiting, b); l.senders < laneWidth {
		l.senders++
		s.workers.Go(func() { s.drain(r, l, s.next(r, l, 0)) })
	}
}

// sendAlone spares a lone caller two switches of goroutine.
func (s *Store) sendAlone(r route, l *lane, b *batch) {
	defer s.workers.Done()
	b.solo = true
	b.dispatch()
	if next := s.next(r, l, b.ops); next != nil {
		s.workers.Go(func() { s.drain(r, l, next) })
	}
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

// balances keeps a batch to its share of the lane's callers. If they all went in
// one, the server and this process would take turns instead of working side by side.
func (l *lane) balances(b *batch) bool { return b.ops < max(smallBatch, (l.ops-b.ops)/(laneWidth-1)) }

func (l *lane) pop() *batch {
	b := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	return b
}

func (l *lane) seal() *batch {
	b := l.pop()
	b.sealed, l.lastSize = true, batchSize{body: len(b.body), keys: len(b.keys)}
	return b
}

// catchUp sends all the batches of a lane that has fallen behind. In a process
// that is short of processors each round trip waits behind all other work, and
// batches that took turns would time out on a healthy server.
func (s *Store) catchUp(l *lane) {
	for len(l.waiting) > 0 {
		b := l.seal()
		s.workers.Go(func() {
			b.dispatch()
			s.mu.Lock()
			defer s.mu.Unlock()
			l.ops -= b.ops
		})
	}
}

// drain sends b, and then the batches of its lane until there are none.
func (s *Store) drain(r route, l *lane, b *batch) {
	for ; b != nil; b = s.next(r, l, b.ops) {
		if b.dispatch(); b.ops > 1 && !b.late() {
			runtime.Gosched() // the callers just answered may join the next batch
		}
	}
}

// next seals the next batch for a sender that has answered so many operations. If
// there is none, it is a sender no longer.
func (s *Store) next(r route, l *lane, answered int) *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.ops -= answered; len(l.waiting) > 0 {
		b := l.seal()
		if len(l.waiting) > 0 && b.late() {
			s.catchUp(l)
		}
		return b
	}
	if l.senders--; l.senders == 0 {
		delete(s.lanes, r)
	}
	return nil
}
