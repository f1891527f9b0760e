package valkeystore_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A proxy stands between the store and a real server.
type proxy struct {
	addr   string
	target atomic.Pointer[string]
	// drops is how many of the next scripts run and then lose their connection in
	// place of their reply.
	drops atomic.Int64
}

func startProxy(t *testing.T, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{addr: listener.Addr().String()}
	p.target.Store(&target)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", *p.target.Load())
			if err != nil {
				client.Close()
				continue
			}
			var doomed atomic.Bool
			running.Go(func() {
				relay(server, client, func(data []byte) bool {
					if bytes.Contains(data, []byte("EVALSHA")) && p.drops.Add(-1) >= 0 {
						doomed.Store(true)
					}
					return true
				})
			})
			running.Go(func() { relay(client, server, func([]byte) bool { return !doomed.Load() }) })
		}
	})
	t.Cleanup(func() { listener.Close(); running.Wait() })
	return p
}

func relay(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
