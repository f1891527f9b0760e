package valkeytest

import (
	"errors"
	"fmt"
	"strconv"
)

const masterSet = "weir"

// A Sentinel is a primary, its replica, and one sentinel that watches them. It
// promotes the replica about a second after the primary stops answering.
type Sentinel struct {
	// Primary and Replica are the roles at the start.
	Primary, Replica *Server
	// Watcher is the sentinel. It has the same password as the servers.
	Watcher *Server
}

// LaunchReplica starts a replica of s, and waits until it is in step.
func (s *Server) LaunchReplica(opts *Options) (*Server, error) {
	replica, err := launch(opts, func() ([]string, error) { return []string{"replicaof 127.0.0.1 " + s.port()}, nil })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(replica.awaitText("master_link_status:up", "INFO", "replication"), s.awaitText("state=online", "INFO", "replication")); err != nil {
		replica.Stop()
		return nil, err
	}
	return replica, nil
}

// LaunchSentinel starts the three, and waits until a failover could succeed.
func LaunchSentinel(opts *Options) (*Sentinel, error) {
	if opts == nil {
		opts = &Options{}
	}
	s := &Sentinel{}
	if err := s.form(opts); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Sentinel) form(opts *Options) (err error) {
	if s.Primary, err = Launch(opts); err != nil {
		return err
	}
	if s.Replica, err = s.Primary.LaunchReplica(opts); err != nil {
		return err
	}
	lines := []string{
		"sentinel monitor " + masterSet + " 127.0.0.1 " + s.Primary.port() + " 1",
		"sentinel down-after-milliseconds " + masterSet + " 1000",
		"sentinel failover-timeout " + masterSet + " 3000",
	}
	if opts.Password != "" {
		lines = append(lines, "sentinel auth-pass "+masterSet+" "+strconv.Quote(opts.Password))
	}
	s.Watcher, err = launch(&Options{Binary: opts.Binary, Password: opts.Password}, func() ([]string, error) { return lines, nil }, "--sentinel")
	if err != nil {
		return err
	}
	return await("the sentinel to find the replica", func() error {
		replicas, err := s.Watcher.Do("SENTINEL", "REPLICAS", masterSet).ToArray()
		if len(replicas) == 0 {
			return errors.Join(err, errors.New("it knows none"))
		}
		state, err := replicas[0].AsStrMap()
		if state["flags"] != "slave" || state["master-link-status"] != "ok" {
			return errors.Join(err, fmt.Errorf("it has the flags %q", state["flags"]))
		}
		return nil
	})
}

// URL returns what valkeystore.Open takes.
func (s *Sentinel) URL() string { return s.Watcher.URL() + "?master_set=" + masterSet }

// Failover kills the primary, and waits until the replica has taken its place.
func (s *Sentinel) Failover() error {
	s.Primary.Kill()
	return s.Replica.awaitText("role:master", "INFO", "replication")
}

// Stop ends all three.
func (s *Sentinel) Stop() {
	for _, server := range []*Server{s.Watcher, s.Replica, s.Primary} {
		if server != nil {
			server.Stop()
		}
	}
}
