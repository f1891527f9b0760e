package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// binary is the built program, which is what every test runs.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "export")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "export.exe")
	if output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

type process struct {
	*exec.Cmd
	output bytes.Buffer
}

func start(t *testing.T, out string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), binary, append([]string{"-out", out}, args...)...)}
	p.Env = append(os.Environ(), "CRM_AUTH=Authorization: Bearer s3cret-for-crm", "ENRICH_AUTH=X-Api-Key: s3cret-for-lookups")
	p.Stdout, p.Stderr = &p.output, &p.output
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

// want waits for the process, and checks its exit status and what it said.
func (p *process) want(t *testing.T, status int, texts ...string) {
	t.Helper()
	_ = p.Wait()
	said := p.output.String()
	if got := p.ProcessState.ExitCode(); got != status || strings.Contains(said, "s3cret") {
		t.Fatalf("exit status %d; want %d, and no secret:\n%s", got, status, said)
	}
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Errorf("%q is not in:\n%s", text, said)
		}
	}
}

func tempOut(t *testing.T) string { return filepath.Join(t.TempDir(), "contacts.jsonl") }

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func awaitRows(t *testing.T, out string, rows int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		data, _ := os.ReadFile(out + ".resume")
		if p, err := parseProgress(data); err == nil && p.Rows >= rows {
			return
		}
	}
	t.Fatalf("%d rows were never saved", rows)
}

// wantStandInRows checks for each of the stand-in's contacts once, in order, with
// its own enrichment.
func wantStandInRows(t *testing.T, out string, total int64) {
	t.Helper()
	var n int64
	for line := range strings.Lines(read(t, out)) {
		var r struct {
			Contact, Enrichment struct {
				ID    int64
				Email string
			}
		}
		if err := json.Unmarshal([]byte(line), &r); err != nil || r.Contact.ID != firstID+n || r.Contact.Email == "" || r.Enrichment.Email != r.Contact.Email {
			t.Fatalf("line %d is %q, %v", n+1, line, err)
		}
		n++
	}
	if n != total {
		t.Fatalf("%d rows; want %d", n, total)
	}
}
