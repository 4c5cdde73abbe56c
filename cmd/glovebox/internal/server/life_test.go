package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestRefusesToStart(t *testing.T) {
	s := newSite(t)
	alice := s.tenant("alice")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer taken.Close()
	for _, c := range []struct{ config, flags, engine, want string }{
		{want: "needs a tenant"},
		{config: alice, flags: "--backend native", want: "needs a container backend"},
		{config: alice, engine: "unix://" + s.path("no-engine"), want: "needs a container backend that works"},
		{config: alice, flags: "--python no-such-python", want: "needs a container backend that works"},
		{config: alice, flags: "--mode danger-full-access", want: "on the host"},
		{config: alice, flags: "--listen :0", want: "--behind-proxy"},
		{config: alice, flags: "--listen 0.0.0.0:0", want: "--behind-proxy"},
		{config: alice, flags: "--listen 8080", want: "such as 127.0.0.1:8080"},
		{config: alice, flags: "--listen " + taken.Addr().String(), want: "another address"},
		{config: alice, flags: "--tls-cert cert.pem", want: "give both"},
		{config: alice, flags: "--tls-cert cert.pem --tls-key key.pem", want: "PEM files"},
	} {
		s.configure(c.config)
		cmd := s.command(strings.Fields(c.flags)...)
		if c.engine != "" {
			cmd.Env = append(cmd.Env, "DOCKER_HOST="+c.engine)
		}
		stuck := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
		out, _ := cmd.CombinedOutput()
		if stuck.Stop(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), c.want) {
			t.Errorf("%+v: %v, %s", c, cmd.ProcessState, out)
		}
	}
}

// certify writes a new certificate, and makes the site's client trust it alone.
func (s *site) certify() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	s.must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	s.must(err)
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.read("cert.pem")))
	s.http = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots},
		DisableKeepAlives: true}}
}

func TestTLS(t *testing.T) {
	s := newSite(t)
	s.certify()
	s.configure("tls_cert = 'cert.pem'\ntls_key = 'key.pem'", s.tenant("alice"))
	s.start()
	named := s.message("alice", s.initialize("alice"), "ping", nil)
	named.Host = "glovebox.example.com"
	expect(t, s.do(named), 200)

	s.certify()
	expect(t, s.send("", "GET", "/healthz", ""), 0, "certificate")
	s.reload("reloaded")
	expect(t, s.send("", "GET", "/healthz", ""), 200)
	s.write("key.pem", "half written")
	s.reload("reload failed")
	expect(t, s.call("alice", "job_list", nil), 200)

	s.url = strings.Replace(s.url, "https", "http", 1)
	expect(t, s.call("alice", "job_list", nil), 400)
}

func TestReload(t *testing.T) {
	s := newSite(t)
	alice, bob := s.tenant("alice", "all_metrics = true"), s.tenant("bob")
	s.configure(alice, bob)
	s.start("--max-running", "4", "--behind-proxy")
	kept := later(func() answer { return s.python("alice", waitFor("run")) })
	cut := later(func() answer { return s.python("bob", waitFor("run")) })
	expect(t, s.call("bob", "python", object{"code": waitFor("job"), "run_in_background": true}), 200)
	alices, bobs := s.initialize("alice"), s.initialize("bob")
	for _, name := range []string{"alice/run", "bob/run", "bob/job"} {
		s.awaitFile(name + ".started")
	}

	// One is added, one revoked, and one only gets another cap.
	alice += "max_running = 2\n"
	carol := s.tenant("carol")
	s.configure(alice, carol)
	s.reload("reloaded")
	expect(t, s.call("bob", "job_list", nil), 401)
	expect(t, <-cut, 200, `"aborted":true`, "its tenant was revoked")
	testenv.Await(s, "the job to end too", func() bool { return s.aborted("bob") == 2 })
	expect(t, s.send("carol", "PUT", "/v1/files/a", "x"), 201)
	s.awaitGauge("alice", "max_running", 2)

	s.configure(alice, bob, carol+"mode = 'read-only'")
	s.reload("reloaded")
	expect(t, s.do(s.message("bob", bobs, "ping", nil)), 404)
	expect(t, s.call("bob", "job_list", nil), 200, `"jobs":[]`)
	expect(t, s.send("carol", "PUT", "/v1/files/a", "x"), 403)

	old := s.initialize("bob")
	s.write("bob.token", tokenOf("robert"))
	s.reload("reloaded")
	expect(t, s.call("bob", "job_list", nil), 401)
	expect(t, s.do(s.message("robert", old, "ping", nil)), 404)

	// A config that is wrong changes nothing, except that it can still revoke.
	s.configure("no such = line")
	s.reload("team.toml, line 4")
	expect(t, s.call("carol", "job_list", nil), 200)
	s.configure(alice+"python = 'no-such-python'", bob, carol+"mode = 'read-only'")
	s.reload("needs a container backend that works")
	expect(t, s.call("carol", "job_list", nil), 200)
	s.must(os.Remove(s.path("carol.token")))
	s.reload("reload failed")
	expect(t, s.call("carol", "job_list", nil), 401)
	expect(t, s.call("robert", "job_list", nil), 200)
	s.configure("runtime = 'runsc'", alice, s.tenant("dave"))
	s.reload("runtime can change only with a restart")
	expect(t, s.call("robert", "job_list", nil), 401)
	expect(t, s.call("dave", "job_list", nil), 401)
	if failed := s.metric("alice", "glovebox_reload_failed"); failed != 1 {
		t.Errorf("glovebox_reload_failed is %v", failed)
	}

	proxied := s.message("alice", alices, "ping", nil)
	proxied.Host = "glovebox.example.com"
	expect(t, s.do(proxied), 200)
	s.write("alice/run.go", "")
	expect(t, <-kept, 200, `done\n`)

	s.configure()
	s.reload("needs a tenant")
	expect(t, s.call("alice", "job_list", nil), 401)
	lacks(t, s.read("log"), tokenOf(""))
}

func TestAConfigThatHasGoneRevokesNothing(t *testing.T) {
	s := newSite(t)
	s.backend, s.env = "native", []string{"XDG_CONFIG_HOME=" + s.dir}
	s.write("glovebox/config.toml", fmt.Sprintf("full_enforcement = true\n[tenants.a]\nworkspace = %q\ntokens = [%s]",
		s.path("a"), hashed("a")))
	s.start("--config", "")
	s.must(os.Remove(s.path("glovebox/config.toml")))
	s.reload("cannot read the config")
	expect(t, s.call("a", "job_list", nil), 200)
}

func TestDrain(t *testing.T) {
	s := newSite(t)
	s.configure(s.tenant("alice"))
	s.start("--max-running", "3")
	first := later(func() answer { return s.python("alice", waitFor("first")) })
	second := later(func() answer { return s.python("alice", waitFor("second")) })
	s.awaitFile("alice/first.started")
	s.awaitFile("alice/second.started")
	expect(t, s.send("", "GET", "/readyz", ""), 200)

	s.must(s.cmd.Process.Signal(syscall.SIGTERM))
	testenv.Await(s, "readyz to fail", func() bool { return s.send("", "GET", "/readyz", "").code == 503 })
	expect(t, s.send("", "GET", "/healthz", ""), 200)
	expect(t, s.python("alice", "pass"), 503, "shutting down")
	s.write("alice/first.go", "")
	expect(t, <-first, 200, `done\n`)

	s.must(s.cmd.Process.Signal(syscall.SIGTERM))
	expect(t, <-second, 200, `"aborted":true`, "the server is shutting down")
	if testenv.Await(s, "the exit", s.gone); !s.cmd.ProcessState.Success() {
		t.Error(s.cmd.ProcessState)
	}
}

func TestBusy(t *testing.T) {
	s := newSite(t)
	s.configure("max_running = 2\nmax_queued = 2", s.tenant("alice"), s.tenant("bob"))
	s.start()
	var flood []<-chan answer
	for range 3 {
		flood = append(flood, later(func() answer { return s.python("alice", waitFor("flood")) }))
	}
	s.awaitGauge("alice", "queue_length", 2)
	s.awaitGauge("alice", "running", 1)
	if a := expect(t, s.python("alice", "pass"), 429, `"code":"busy"`); a.header.Get("Retry-After") != "1" {
		t.Errorf("Retry-After is %q", a.header.Get("Retry-After"))
	}
	text, failed := s.connect("alice", "").call("python", object{"code": "pass"})
	if !failed || !strings.Contains(text, "the server is busy") {
		t.Errorf("MCP answered %q", text)
	}
	expect(t, s.call("alice", "job_list", nil), 200)
	expect(t, s.python("bob", "print(6 * 7)"), 200, `42\n`)

	// What was accepted before a drain is still run, queued or not.
	s.must(s.cmd.Process.Signal(syscall.SIGTERM))
	testenv.Await(s, "readyz to fail", func() bool { return s.send("", "GET", "/readyz", "").code == 503 })
	s.write("alice/flood.go", "")
	for _, each := range flood {
		expect(t, <-each, 200, `done\n`)
	}
	if testenv.Await(s, "the exit", s.gone); !s.cmd.ProcessState.Success() {
		t.Error(s.cmd.ProcessState)
	}
}
