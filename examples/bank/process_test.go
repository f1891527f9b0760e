package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir/internal/valkeytest"
)

// With asBank set, the test binary is the bank, flags and all.
const asBank = "WEIR_TEST_AS_BANK"

func TestMain(m *testing.M) {
	if os.Getenv(asBank) == "" {
		os.Exit(m.Run())
	}
	go func() { // end with the test, however that ends
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	main()
}

func bankCommand(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-addr", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), asBank+"=1")
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	return cmd
}

// launch starts a bank process. It returns its URL, and the file of its log.
func launch(t *testing.T, args ...string) (url, log string) {
	t.Helper()
	stderr, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer stderr.Close()
	cmd := bankCommand(t, args...)
	cmd.Stderr = stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test has killed it
		if text := read(t, stderr.Name()); strings.Contains(text, "DATA RACE") || t.Failed() && text != "" {
			t.Error(text)
		}
	})
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatalf("the bank printed %q", line)
	}
	return url, stderr.Name()
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

// awayFromMidnight waits, if need be, so that a test on the real clock has one day.
func awayFromMidnight(t *testing.T) {
	l, err := defaultLimits()
	if err != nil {
		t.Fatal(err)
	}
	if _, end := l(eftCount, "").Period().Window(time.Now()); time.Until(end) < time.Minute {
		time.Sleep(time.Until(end))
	}
}

// settledStorm is a storm in which each request is retried, with its own
// idempotency key unless it has one, while an overloaded machine answers 503.
func (c caller) settledStorm(n int, o order) (statuses map[int]int, transfers int) {
	return c.stormOf(n, func(i int) (status int, body string) {
		own := o
		if own.key == "" {
			own.key = fmt.Sprint(o.path, i)
		}
		for attempt := range 60 {
			if status, body = c.send(i+attempt, own); status != http.StatusServiceUnavailable {
				break
			}
			time.Sleep(500 * time.Millisecond)
		}
		return status, body
	})
}

func TestThreeProcessesOnOneValkeyShareTheLimitsExactly(t *testing.T) {
	valkey := valkeytest.Start(t, nil)
	var urls []string
	for _, framework := range frameworks {
		url, _ := launch(t, "-framework", framework, "-valkey", valkey.URL())
		urls = append(urls, url)
	}
	c := newCaller(t, urls...)
	awayFromMidnight(t)
	for _, storm := range []struct {
		order                  order
		n, admitted, transfers int
	}{
		{payment("/eft", "ada", "250.00"), 1000, 5, 5},
		{payment("/instant", "ada", "2.50"), 1000, 40, 40},
		{payment("/eft", "ada2", "250.00").withKey("rent"), 90, 90, 1},
	} {
		statuses, transfers := c.settledStorm(storm.n, storm.order)
		if statuses[200] != storm.admitted || statuses[429] != storm.n-storm.admitted || transfers != storm.transfers {
			t.Errorf("%v: %d transfers, and the statuses %v", storm.order, transfers, statuses)
		}
	}
	c.wantLeft("ada", instantAmount, "100.00", "0.00")
	c.wantLeft("ada", monthlyAmount, "300000.00", "298650.00")
	c.wantLeft("ada2", eftCount, "5", "4")

	valkey.Kill()
	c.want(payment("/eft", "bob", "1"), 503, `"detail":"the rate limit cannot be checked at the moment"`)
	c.want(order{path: "/limits", customer: "bob"}, 503, "cannot be read")
	c.want(order{path: "/dashboard", customer: "bob"}, 200, "bob")
	if err := valkey.Restart(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the bank recovered", func() bool {
		status, _ := c.send(0, payment("/eft", "bob", "1").withKey("k"))
		return status == http.StatusOK
	})
}

func TestTheLimitsFileIsFollowedAndUsageKept(t *testing.T) {
	t.Parallel()
	awayFromMidnight(t)
	path := filepath.Join(t.TempDir(), "limits.yaml")
	withQuota := func(quota string) string {
		return strings.Replace(string(builtInLimits), "quota: 5,", "quota: "+quota+",", 1)
	}
	write(t, path, withQuota("1"))
	url, log := launch(t, "-limits", path)
	c, eft := newCaller(t, url), payment("/eft", "ada", "1")
	c.want(eft, 200, "")
	c.want(eft, 429, eftCount)

	write(t, path, withQuota("3"))
	eventually(t, "the quota rose", func() bool { status, _ := c.send(0, eft); return status == http.StatusOK })
	c.wantLeft("ada", eftCount, "3", "1")

	write(t, path, withQuota("many"))
	eventually(t, "the bad file was reported", func() bool { return strings.Contains(read(t, log), "limits.yaml:5") })
	c.wantLeft("ada", eftCount, "3", "1")
}

func TestAWrongStartSaysWhy(t *testing.T) {
	t.Parallel()
	short, inLira := filepath.Join(t.TempDir(), "short.yaml"), filepath.Join(t.TempDir(), "lira.yaml")
	write(t, short, strings.Replace(string(builtInLimits), "dashboard:", "dash:", 1))
	write(t, inLira, strings.Replace(string(builtInLimits), "100.00, decimals: 2", "100", 1))
	for want, args := range map[string][]string{
		"nethttp, gin or echo": {"-framework", "chi"},
		"absent.yaml":          {"-limits", "absent.yaml"},
		`"dashboard"`:          {"-limits", short},
		"needs decimals: 2":    {"-limits", inLira},
		"invalid Valkey URL":   {"-valkey", "http://user:hunter2@127.0.0.1"},
		"goes only with":       {"-tour", "-limits", short},
	} {
		out, err := bankCommand(t, args...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%v: %v: %s", args, err, out)
		}
	}
}
