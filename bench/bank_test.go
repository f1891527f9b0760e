package bench

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// bankLimits are the bank's, with quotas that refuse nothing.
const bankLimits = `limits:
  eft-count:      {algorithm: fixed_window, quota: 1_000_000_000, per: day, zone: Europe/Istanbul}
  monthly-amount: {algorithm: fixed_window, quota: 1_000_000_000.00, decimals: 2, per: month, zone: Europe/Istanbul}
  instant-amount: {algorithm: sliding_log, quota: 1_000_000_000.00, decimals: 2, per: 24h}
  dashboard:      {algorithm: token_bucket, quota: 1_000_000_000, per: 1m, stepped: true}
`

const bankScript = `wrk.headers["Authorization"] = "Bearer ada"
if wrk.path == "/eft" then
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  wrk.body = '{"to":"TR330006100519786457841326","amount":"1.00"}'
end
`

// bankUnderWrk runs examples/bank as a process, with its guards and without. wrk
// shares the machine with it. ns/op is the inverse of the throughput.
func bankUnderWrk(b *testing.B, framework, path string) {
	if _, err := exec.LookPath("wrk"); err != nil {
		if os.Getenv("CI") == "true" {
			b.Fatal(err)
		}
		b.Skip("wrk is not installed; get it with apt-get install wrk, or brew install wrk")
	}
	dir := b.TempDir()
	bank, limits, script := filepath.Join(dir, "bank"), filepath.Join(dir, "limits.yaml"), filepath.Join(dir, "request.lua")
	for name, text := range map[string]string{limits: bankLimits, script: bankScript} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	if out, err := exec.Command("go", "build", "-C", "..", "-o", bank, "./examples/bank").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, contender := range []string{"bare", "weir"} {
		b.Run(contender, func(b *testing.B) {
			url := bankStart(b, bank, "-addr", "127.0.0.1:0", "-framework", framework, "-limits", limits, "-unguarded="+strconv.FormatBool(contender == "bare"))
			out, err := exec.Command("wrk", "--threads", "1", "--connections", "32", "--duration", "3s", "--script", script, url+path).CombinedOutput()
			match := regexp.MustCompile(`Requests/sec:\s+([1-9][0-9.]*)`).FindSubmatch(out)
			if err != nil || match == nil || strings.Contains(string(out), "Non-2xx") || strings.Contains(string(out), "Socket errors") {
				b.Fatalf("wrk: %v\n%s", err, out)
			}
			perSecond, _ := strconv.ParseFloat(string(match[1]), 64)
			b.ReportMetric(1e9/perSecond, "ns/op")
			b.ReportMetric(perSecond, "requests/s")
		})
	}
}

// bankStart runs the bank until the benchmark ends, and returns its URL.
func bankStart(b *testing.B, bank string, args ...string) string {
	cmd := exec.CommandContext(b.Context(), bank, args...)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		b.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		b.Fatalf("the bank printed %q", line)
	}
	return url
}

func BenchmarkBankEFTNetHTTP(b *testing.B)       { bankUnderWrk(b, "nethttp", "/eft") }
func BenchmarkBankEFTGin(b *testing.B)           { bankUnderWrk(b, "gin", "/eft") }
func BenchmarkBankEFTEcho(b *testing.B)          { bankUnderWrk(b, "echo", "/eft") }
func BenchmarkBankDashboardNetHTTP(b *testing.B) { bankUnderWrk(b, "nethttp", "/dashboard") }
func BenchmarkBankDashboardGin(b *testing.B)     { bankUnderWrk(b, "gin", "/dashboard") }
func BenchmarkBankDashboardEcho(b *testing.B)    { bankUnderWrk(b, "echo", "/dashboard") }
