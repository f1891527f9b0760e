package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

// binary builds the command when a test first needs it, and returns its path.
var binary func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	binary = sync.OnceValues(func() (string, error) {
		path := filepath.Join(dir, "weir.exe")
		if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, ".").CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build: %w\n%s", err, out)
		}
		return path, nil
	})
	m.Run()
}

// An invocation is one run of the built command.
type invocation struct {
	args  []string
	stdin string
	env   []string
}

// An outcome is what a run left behind.
type outcome struct {
	t              testing.TB
	stdout, stderr string
	status         int
}

func runWeir(t testing.TB, args ...string) outcome {
	t.Helper()
	return invocation{args: args}.run(t)
}

// run also fails the test if anything that was printed could drive a terminal.
func (c invocation) run(t testing.TB) outcome {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), path, c.args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.stdin), &stdout, &stderr
	cmd.Env = append(append(os.Environ(), storeVariable+"="), c.env...)
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	o := outcome{t: t, stdout: stdout.String(), stderr: stderr.String(), status: cmd.ProcessState.ExitCode()}
	all := o.stdout + o.stderr
	if !utf8.ValidString(all) || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsGraphic(r) }) {
		t.Errorf("weir %q printed something that a terminal may obey: %q", c.args, all)
	}
	return o
}

// want checks the exit status, and that each text is in the output or the errors.
func (o outcome) want(status int, texts ...string) outcome {
	o.t.Helper()
	if o.status != status {
		o.t.Fatalf("the exit status is %d, want %d\n%s%s", o.status, status, o.stdout, o.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			o.t.Errorf("%q is not in the output:\n%s%s", text, o.stdout, o.stderr)
		}
	}
	return o
}

// decode reads the output as JSON.
func (o outcome) decode(into any) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), into); err != nil {
		o.t.Fatalf("%v in the output:\n%s%s", err, o.stdout, o.stderr)
	}
}

// tempFile writes a file that lasts for the test, and returns its path.
func tempFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
