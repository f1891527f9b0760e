package valkeystore_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/valkeystore"
)

const password = "hunter2/@#?"

// leastRights is the ACL that docs/valkey.md gives for counters.
const leastRights = "~weir:* +@connection +cluster|slots +cluster|shards +role +info +wait +eval +evalsha +time " +
	"+get +mget +exists +set +setrange +del +pexpireat +lindex +llen +lrange +lset +ltrim +rpush"

// certify writes a self-signed certificate for loopback, and returns the
// configuration of a server and of a client that use it for each other.
func certify(t *testing.T) (server []string, client *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file := filepath.Join(t.TempDir(), "both.pem")
	check(t, os.WriteFile(file, both, 0o600))
	pair, err := tls.X509KeyPair(both, both)
	check(t, err)
	client = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	client.RootCAs.AddCert(pair.Leaf)
	return []string{"tls-cert-file " + file, "tls-key-file " + file, "tls-ca-cert-file " + file, "tls-auth-clients optional"}, client
}

func TestOpenReachesTheServerByEveryKindOfURL(t *testing.T) {
	config, private := certify(t)
	port, err := valkeytest.FreePort()
	check(t, err)
	server := valkeytest.Start(t, &valkeytest.Options{Password: password, Config: append(config, "tls-port "+port)})
	check(t, server.Do(append([]string{"ACL", "SETUSER", "limiter", "on", ">" + password}, strings.Fields(leastRights)...)...).Error())
	auth := url.UserPassword("", password).String() + "@"
	plain, secure := auth+server.Addr, auth+"127.0.0.1:"+port

	for i, c := range []struct {
		url string
		tls *tls.Config
	}{
		{url: plain}, {url: "valkey://" + plain}, {url: " REDIS://" + plain + "/0\n"}, {url: "redis://" + plain + "?protocol=2"},
		{url: "valkey://limiter" + plain}, {url: "unix://" + auth + server.Socket},
		{url: "valkeys://" + secure, tls: private}, {url: secure, tls: private}, {url: "rediss://" + secure + "?skip_verify=true"},
	} {
		d := admit(t, weir.New(open(t, c.url, valkeystore.Options{TLS: c.tls}), nil), window(few).Charge("k", 1))
		if got := few - d.Usage(0).Remaining; got != int64(i+1) {
			t.Errorf("%s sees %d used, want %d", c.url, got, i+1)
		}
	}
	if got := used(t, weir.New(open(t, "valkey://"+plain+"/3", valkeystore.Options{}), nil), window(few), "k"); got != 0 {
		t.Errorf("another database has %d used", got)
	}

	for address, cause := range map[string]string{
		"valkeys://" + secure:                    "certificate",
		"valkey://:hunter2-wrong@" + server.Addr: "WRONGPASS",
		server.Addr:                              "NOAUTH",
	} {
		_, err := weir.New(open(t, address, valkeystore.Options{}), nil).Allow(t.Context(), window(few).Charge("k", 1))
		if !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v; want %s, and no password", address, err, cause)
		}
	}
}

func TestDocumentedRightsCoverEveryOperation(t *testing.T) {
	doc, err := os.ReadFile("../../docs/valkey.md")
	if check(t, err); !strings.Contains(strings.Join(strings.Fields(string(doc)), " "), leastRights) {
		t.Error("docs/valkey.md gives other rights than this test")
	}
	server := valkeytest.Start(t, nil)
	check(t, server.Do(append([]string{"ACL", "SETUSER", "limiter", "on", ">p"}, strings.Fields(leastRights)...)...).Error())
	compareLongLogs(t, "valkey://limiter:p@"+server.Addr)

	check(t, server.Do("ACL", "SETUSER", "limiter", "+@hash", "+@sortedset").Error())
	q := open(t, "valkey://limiter:p@"+server.Addr, valkeystore.Options{})
	if putJobs(t, q, newJob("a", store.JobPending), newJob("b", store.JobDead)); len(claimJobs(t, q).Jobs) != 1 {
		t.Error("the job was not claimed")
	}
}

func TestServerThatEchoesThePasswordDoesNotLeakIt(t *testing.T) {
	server := valkeytest.Start(t, &valkeytest.Options{Config: []string{`rename-command AUTH ""`, `rename-command HELLO ""`}})
	for _, secret := range []string{"hunter2", strings.Repeat("hunter2", 30), "hunter2%0Ax"} { // the echo is cut short, and put on one line
		_, err := weir.New(open(t, "valkey://:"+secret+"@"+server.Addr, valkeystore.Options{}), nil).Allow(t.Context(), window(few).Charge("k", 1))
		if err == nil || !strings.Contains(err.Error(), "unknown command 'AUTH'") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestBadURLIsAnErrorThatHidesThePassword(t *testing.T) {
	for address, cause := range map[string]string{
		"":                                   "empty",
		"http://:hunter2@host":               "scheme",
		"valkey://:hunter2%zz@host":          "malformed",
		"valkey://user:hunter2/x@host":       "malformed",
		"valkey://user:12#hunter2@host":      "malformed",
		"valkey://user:12/hunter2@host":      "database number",
		"valkey://user:12?hunter2@host":      "unknown parameter",
		"valkey://:hunter2@host/-1":          "database number",
		"valkey://:hunter2@host?masterset=m": "master_set",
		"valkey://:hunter2@":                 "no host",
		"unix://:hunter2@relative/path":      "absolute path",
	} {
		_, err := valkeystore.Open(address, nil)
		if !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q) = %v; want %q, and no password", address, err, cause)
		}
	}
}

func TestEvictionPolicyIsWarnedOfOnce(t *testing.T) {
	for name, c := range map[string]struct {
		config   []string
		warnings int
	}{
		"noeviction":       {nil, 0},
		"volatile-lru":     {[]string{"maxmemory-policy volatile-lru"}, 1},
		"CONFIG forbidden": {[]string{"maxmemory-policy allkeys-lru", "user default on nopass ~* +@all -config"}, 1},
		"INFO forbidden":   {[]string{"maxmemory-policy allkeys-lru", "user default on nopass ~* +@all -config -info"}, 0},
	} {
		var logged strings.Builder
		st := open(t, valkeytest.Start(t, &valkeytest.Options{Config: c.config}).URL(), valkeystore.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		for range 3 {
			admit(t, weir.New(st, nil), window(few).Charge("k", 1))
		}
		if check(t, st.Close()); strings.Count(logged.String(), "level=WARN") != c.warnings {
			t.Errorf("%s: logged %q, want %d warnings", name, logged.String(), c.warnings)
		}
	}
}

func TestCloseUnderLoadEndsCallsAndSparesTheUsersClient(t *testing.T) {
	server := valkeytest.Start(t, nil)
	client := newClient(t, valkey.ClientOption{InitAddress: []string{server.Addr}})
	for _, st := range []*valkeystore.Store{
		open(t, server.URL(), valkeystore.Options{Prefix: "own"}),
		valkeystore.New(client, &valkeystore.Options{Timeout: patient}),
	} {
		l := startLoad(t, st)
		check(t, errors.Join(st.Close(), st.Close()))
		if _, err := l.limiter.Allow(t.Context(), window(few).Charge("k", 1)); !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), "closed") {
			t.Errorf("after Close: %v", err)
		}
		l.stop()
	}
	check(t, client.Do(t.Context(), client.B().Ping().Build()).Error())
}
