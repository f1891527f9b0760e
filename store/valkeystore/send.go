package valkeystore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/weirkit/weir/store"
)

const (
	// migrationPause is the wait before asking again for a slot that is moving.
	migrationPause = 5 * time.Millisecond

	// Keys outlive their use by this much, so that a clock which steps back a
	// little still finds them.
	realClockPad   = time.Second
	customClockPad = time.Hour
)

// send runs an acquired call, and repeats it only when the server has said that
// nothing ran.
func (c *call) send() {
	defer func() { <-c.node.inFlight }()
	s := c.store
	if s.dial == nil {
		c.keys = append(slices.Clip(c.keys), c.keys[0]+"#"+rand.Text())
	}
	// The rest of the timeout is for the answer to come back.
	lastStart := c.deadline - (c.deadline-c.began)/5
	for load := false; ; {
		sent := s.elapsed()
		if sent >= lastStart {
			err := c.errTimeout()
			c.finish(outcome{err: err}, err)
			return
		}
		result, unacked := c.roundTrip(c.command(load, lastStart), lastStart-sent)
		fields, err := result.ToArray()
		if err == nil && len(fields) > 0 {
			clock, _ := fields[0].AsInt64()
			if c.node.observe(clock, sent, s.elapsed()); len(fields) == 1 {
				continue // it came too late, perhaps only by a wrong idea of the server's clock
			}
			c.finish(outcome{reply: fields[1], unacked: unacked}, nil)
			return
		}
		var refusal *valkey.ValkeyError
		switch {
		case !errors.As(err, &refusal):
			if err = s.unavailable("%v", err); s.elapsed() >= c.deadline {
				err = c.errTimeout()
			}
			c.finish(outcome{err: err}, err)
			return
		case refusal.IsNoScript() && !load:
			load = true
		case isMoving(refusal) && s.elapsed()+2*migrationPause < lastStart:
			time.Sleep(migrationPause)
		default:
			c.finish(outcome{err: c.refused(refusal.Error())}, nil)
			return
		}
	}
}

func isMoving(err *valkey.ValkeyError) bool {
	_, moved := err.IsMoved()
	_, ask := err.IsAsk()
	return moved || ask || err.IsTryAgain()
}

func (c *call) refused(text string) error {
	if _, cause, ok := strings.Cut(text, "WEIRFORMAT "); ok {
		return fmt.Errorf("%w: valkey: %s", store.ErrFormat, cause)
	}
	if strings.Contains(text, "WRONGTYPE") {
		return fmt.Errorf("%w: valkey: %s", store.ErrFormat, text)
	}
	if strings.HasPrefix(text, "READONLY") {
		c.store.abandon(c.conn)
	}
	return c.store.unavailable("%s", text)
}

// command builds the call, with the last argument that lua/call.lua reads.
func (c *call) command(load bool, lastStart time.Duration) valkey.Completed {
	s := c.store
	var (
		flags byte
		now   int64
		pad   = realClockPad
	)
	if s.now != nil {
		flags, now, pad = 1, s.now().UnixMicro(), customClockPad
	}
	var guard time.Duration
	if s.dial == nil {
		guard = c.deadline - c.began + realClockPad
	}
	terms := appendNumbers(append(make([]byte, 0, 33), flags), c.node.clockAt(lastStart), now, pad.Milliseconds(), guard.Milliseconds())
	verb, body := "EVALSHA", c.script.sha
	if load {
		verb, body = "EVAL", c.script.source
	}
	// Unlike the typed builders, this one cannot panic over slots.
	return c.conn.client.B().Arbitrary(verb, body, strconv.Itoa(len(c.keys))).
		Args(c.keys...).Args(c.args...).Args(string(terms)).Build().SetSlot(c.keys[0])
}

func (c *call) roundTrip(command valkey.Completed, patience time.Duration) (result valkey.ValkeyResult, unacked error) {
	ctx := (*callContext)(c)
	if !c.ack {
		return c.conn.client.Do(ctx, command), nil
	}
	// WAIT speaks only for its own connection. A dedicated one also keeps the
	// client from redirecting the script and leaving the WAIT behind.
	client, release := c.conn.client.Dedicate()
	defer release()
	want := int64(c.store.replicas)
	wait := client.B().Arbitrary("WAIT", strconv.FormatInt(want, 10), strconv.FormatInt(max(patience.Milliseconds(), 1), 10))
	results := client.DoMulti(ctx, command, wait.Build().SetSlot(c.keys[0]))
	if got, err := results[1].AsInt64(); err != nil {
		unacked = c.store.unavailable("waiting for replicas: %v", err)
	} else if got < want {
		unacked = c.store.unavailable("%d of %d replicas acknowledged the write in time", got, want)
	}
	return results[0], unacked
}
