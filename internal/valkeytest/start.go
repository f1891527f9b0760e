package valkeytest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// ErrNoServer matches the error for a machine that has no server to run.
var ErrNoServer = errors.New("no valkey-server or redis-server found: run `make test`, which installs one, or put one on PATH, or set WEIR_TEST_SERVER to one")

// Binary returns the server to run: $WEIR_TEST_SERVER, or else valkey-server on
// PATH, or else .tools/bin/valkey-server in the working directory or one above
// it, or else redis-server on PATH.
func Binary() (string, error) {
	if name := os.Getenv("WEIR_TEST_SERVER"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("WEIR_TEST_SERVER: %w", err)
		}
		return filepath.Abs(path)
	}
	candidates := []string{"valkey-server"}
	if dir, err := os.Getwd(); err == nil {
		for previous := ""; dir != previous; previous, dir = dir, filepath.Dir(dir) {
			candidates = append(candidates, filepath.Join(dir, ".tools", "bin", "valkey-server"))
		}
	}
	for _, name := range append(candidates, "redis-server") {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", ErrNoServer
}

// Start runs a server until the test ends. With no server to be had it skips
// the test, or fails it under CI=true, as do the other Start functions.
func Start(t testing.TB, opts *Options) *Server {
	t.Helper()
	return start(t, Launch, opts)
}

// StartCluster runs a cluster of three primaries until the test ends.
func StartCluster(t testing.TB, opts *Options) *Cluster {
	t.Helper()
	return start(t, LaunchCluster, opts)
}

// StartSentinel runs a primary, a replica and a sentinel until the test ends.
func StartSentinel(t testing.TB, opts *Options) *Sentinel {
	t.Helper()
	return start(t, LaunchSentinel, opts)
}

func start[T interface{ Stop() }](t testing.TB, launch func(*Options) (T, error), opts *Options) T {
	t.Helper()
	running, err := launch(opts)
	if errors.Is(err, ErrNoServer) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(running.Stop)
	return running
}

func dialUnix(ctx context.Context, path string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
	return dialer.DialContext(ctx, "unix", path)
}
