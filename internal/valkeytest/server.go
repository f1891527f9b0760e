// Package valkeytest runs real Valkey servers on free loopback ports, for tests,
// benchmarks and soak runs. The Start functions are for tests and stop what they
// start; the Launch functions are for programs, which call Stop.
package valkeytest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// patience bounds each wait for a server. It is generous, for loaded machines.
const patience = 40 * time.Second

// Options configure a server. A nil *Options means the defaults.
type Options struct {
	// Binary is the program to run. The default is [Binary].
	Binary string
	// Config holds further lines of configuration, such as "appendonly yes".
	Config []string
	// Password is the default user's. The default is none.
	Password string
}

// A Server is one process, which keeps nothing on disk unless configured to.
// Its methods that start or end the process must not run at the same time.
type Server struct {
	// Addr is its host:port, which stays the same across restarts.
	Addr string
	// Socket is the path of its unix socket.
	Socket string

	password string
	dir      string
	argv     []string
	process  *os.Process
	exited   chan struct{}
}

// Launch starts a server and waits until it answers.
func Launch(opts *Options) (*Server, error) {
	return launch(opts, func() ([]string, error) { return nil, nil })
}

// launch tries again if another process took a port first. extra gives the
// lines of configuration that must be chosen anew for each try.
func launch(opts *Options, extra func() ([]string, error), flags ...string) (s *Server, err error) {
	if opts == nil {
		opts = &Options{}
	}
	for range 3 {
		var lines []string
		if lines, err = extra(); err != nil {
			return nil, err
		}
		if s, err = configure(opts, lines, flags); err != nil {
			return nil, err
		}
		if err = s.Restart(); err == nil {
			return s, nil
		}
		s.Stop()
	}
	return nil, err
}

func configure(opts *Options, extra, flags []string) (_ *Server, err error) {
	binary := opts.Binary
	if binary == "" {
		if binary, err = Binary(); err != nil {
			return nil, err
		}
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "weir-valkey-")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "server.conf")
	s := &Server{
		Addr: "127.0.0.1:" + port, Socket: filepath.Join(dir, "sock"),
		password: opts.Password, dir: dir, argv: append([]string{binary, config}, flags...),
	}
	lines := []string{"bind 127.0.0.1", "port " + port, "unixsocket " + strconv.Quote(s.Socket), "dir " + strconv.Quote(dir), "logfile server.log"}
	if len(flags) == 0 { // a sentinel has no data
		lines = append(lines, `save ""`, "repl-diskless-sync-delay 0")
	}
	if s.password != "" {
		lines = append(lines, "requirepass "+strconv.Quote(s.password), "masterauth "+strconv.Quote(s.password))
	}
	lines = append(append(lines, extra...), opts.Config...)
	return s, os.WriteFile(config, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// FreePort returns a loopback port that nothing listened on a moment ago.
func FreePort() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(l.Addr().String())
	return port, errors.Join(err, l.Close())
}

// URL returns what valkeystore.Open takes, with the password if there is one.
func (s *Server) URL() string {
	u := url.URL{Scheme: "valkey", Host: s.Addr}
	if s.password != "" {
		u.User = url.UserPassword("", s.password)
	}
	return u.String()
}

// Do runs one command on a connection of its own.
func (s *Server) Do(command ...string) valkey.ValkeyResult {
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: []string{s.Socket}, Password: s.password, DialCtxFn: dialUnix,
		ForceSingleClient: true, DisableCache: true, DisableRetry: true,
		RingScaleEachConn: 1, ReadBufferEachConn: 4096, WriteBufferEachConn: 4096,
	})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return valkey.NewErrorResult(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return client.Do(ctx, client.B().Arbitrary(command...).Build())
}

// CPU returns the processor time that the server has used.
func (s *Server) CPU() (time.Duration, error) {
	info, err := s.Do("INFO", "cpu").ToString()
	if err != nil {
		return 0, err
	}
	user, err := time.ParseDuration(Field(info, "used_cpu_user") + "s")
	if err != nil {
		return 0, err
	}
	system, err := time.ParseDuration(Field(info, "used_cpu_sys") + "s")
	return user + system, err
}

// Field returns one value from the text of an INFO reply, or "".
func Field(info, name string) string {
	for line := range strings.Lines(info) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Freeze suspends the process with SIGSTOP. Its connections stay open, and what
// is sent to it runs after [Server.Thaw].
func (s *Server) Freeze() error { return suspend(s.process, true) }

// Thaw lets a frozen process go on.
func (s *Server) Thaw() error { return suspend(s.process, false) }

// Kill ends the process at once, as a crash would, and keeps its files.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may have ended already
		<-s.exited
		s.process = nil
	}
}

// Restart kills the process if it runs, starts it on the same port and files,
// and waits until it answers.
func (s *Server) Restart() error {
	s.Kill()
	cmd := exec.Command(s.argv[0], s.argv[1:]...)
	var output strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s.dir, &output, &output, time.Second
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the log tells more than the status
	}()
	var died error
	err := await("the server to answer", func() error {
		select {
		case <-exited:
			log, _ := os.ReadFile(filepath.Join(s.dir, "server.log"))
			died = fmt.Errorf("valkeytest: the server ended: %s%s", output.String(), log)
			return nil
		default:
			return s.Do("PING").Error()
		}
	})
	return errors.Join(died, err)
}

// Stop ends the process and deletes its files.
func (s *Server) Stop() {
	s.Kill()
	_ = os.RemoveAll(s.dir) // it is a temporary directory
}

func (s *Server) port() string { return s.Addr[strings.LastIndexByte(s.Addr, ':')+1:] }

// await polls until ready returns nil.
func await(what string, ready func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := ready()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("valkeytest: gave up waiting for %s: %w", what, err)
		}
	}
}

// awaitText polls until the reply to a command holds want.
func (s *Server) awaitText(want string, command ...string) error {
	return await(want, func() error {
		text, err := s.Do(command...).ToString()
		if err == nil && !strings.Contains(text, want) {
			err = fmt.Errorf("%v says %s", command, text)
		}
		return err
	})
}
