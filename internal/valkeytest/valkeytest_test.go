package valkeytest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestRestartKeepsThePortAndFiles(t *testing.T) {
	s := Start(t, &Options{Password: "p w", Config: []string{"appendonly yes", "appendfsync always"}})
	if err := errors.Join(s.Do("SET", "k", "v").Error(), s.Freeze(), s.Thaw(), s.Restart()); err != nil {
		t.Fatal(err)
	}
	if got, err := s.Do("GET", "k").ToString(); got != "v" {
		t.Errorf("after a restart: %q, %v", got, err)
	}
	if used, err := s.CPU(); used <= 0 || err != nil {
		t.Errorf("CPU = %v, %v", used, err)
	}
}

func TestClusterAndSentinelForm(t *testing.T) {
	c := StartCluster(t, nil)
	if info, err := c.Nodes[2].Do("CLUSTER", "INFO").ToString(); Field(info, "cluster_size") != "3" {
		t.Errorf("CLUSTER INFO = %q, %v", info, err)
	}
	if err := StartSentinel(t, &Options{Password: "secret"}).Failover(); err != nil {
		t.Error(err)
	}
}

func TestBinaryPrefersTheEnvironmentThenValkeyThenToolsThenRedis(t *testing.T) {
	root := t.TempDir()
	t.Setenv("PATH", filepath.Join(root, "bin"))
	t.Setenv("WEIR_TEST_SERVER", "")
	if err := os.Mkdir(filepath.Join(root, "below"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Join(root, "below"))
	if _, err := Binary(); !errors.Is(err, ErrNoServer) {
		t.Fatalf("with no server: %v", err)
	}
	for _, name := range []string{"bin/redis-server", ".tools/bin/valkey-server", "bin/valkey-server", "chosen"} {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o700)); err != nil {
			t.Fatal(err)
		}
		if name == "chosen" {
			t.Setenv("WEIR_TEST_SERVER", path)
		}
		if got, err := Binary(); got != path {
			t.Errorf("Binary() = %q, %v; want %q", got, err, path)
		}
	}
}
