//go:build unix

package engine

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

var pong = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.47") })

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

// useConfig gives the test a Docker config with a context for each host, and returns its folder.
func useConfig(t *testing.T, hosts map[string]string) string {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	for _, name := range []string{"HOST", "CONTEXT", "TLS", "TLS_VERIFY", "CERT_PATH"} {
		t.Setenv("DOCKER_"+name, "")
	}
	for name, host := range hosts {
		write(t, fmt.Sprintf("%s/contexts/meta/%x/meta.json", dir, sha256.Sum256([]byte(name))),
			fmt.Sprintf(`{"Endpoints": {"docker": {"Host": %q}}}`, host))
	}
	return dir
}

func TestChoice(t *testing.T) {
	dir := useConfig(t, map[string]string{"current": "unix:///current", "named": "unix:///named"})
	const current = `{"currentContext": "current"}`
	for _, c := range []struct{ setting, host, context, config, want string }{
		{"unix:///setting", "unix:///env", "named", current, "unix:///setting"},
		{"", "unix:///env", "named", current, "unix:///env"},
		{"", "127.0.0.1:1", "", "", "tcp://127.0.0.1:1"},
		{"", "", "named", current, "unix:///named"},
		{"", "", "", current, "unix:///current"},
		{"", "", "", "\uFEFF" + current + "\r\n", "unix:///current"},
		{"", "", "default", current, "none"},
		{"", "", "", "\n", "none"},
		{"", "", "gone", current, `cannot use the Docker context "gone", named by DOCKER_CONTEXT`},
		{"", "", "", "{", "cannot tell which engine to use: " + dir},
	} {
		t.Setenv("DOCKER_HOST", c.host)
		t.Setenv("DOCKER_CONTEXT", c.context)
		write(t, dir+"/config.json", c.config)
		got := "none"
		if e, err := chosen(c.setting); err != nil {
			got = err.Error()
		} else if e != nil {
			got = e.host
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestSearchListsWhatItTried(t *testing.T) {
	dir := testenv.SharedDir(t)
	serve := func(name string, handler http.Handler) string {
		listener, err := net.Listen("unix", filepath.Join(dir, name))
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		go func() { _ = http.Serve(listener, handler) }()
		return "unix://" + listener.Addr().String()
	}
	hosts := []string{"unix://" + dir + "/absent",
		serve("other", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))}
	_, err := connectAny(t.Context(), hosts)
	for _, part := range []string{
		"set DOCKER_HOST", "no socket at " + dir + "/absent", hosts[1] + ": what answers is not a container engine",
	} {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q", err, part)
		}
	}
	hosts = append(hosts, serve("engine", pong))
	c, err := connectAny(t.Context(), hosts)
	must(t, err)
	if c.Close(); c.Host() != hosts[2] {
		t.Errorf("chose %s", c.Host())
	}
}

func TestContextWithTLS(t *testing.T) {
	server := httptest.NewTLSServer(pong)
	defer server.Close()
	dir := useConfig(t, map[string]string{"remote": "tcp://" + server.Listener.Addr().String()})
	t.Setenv("DOCKER_CONTEXT", "remote")
	store := fmt.Sprintf("%s/contexts/tls/%x/docker", dir, sha256.Sum256([]byte("remote")))
	must(t, os.MkdirAll(store, 0o755))
	_, err := Connect(t.Context(), "")
	if err == nil || !strings.Contains(err.Error(), "certificate") ||
		!strings.Contains(err.Error(), `context "remote"`) {
		t.Errorf("with no authority: %v", err)
	}
	write(t, store+"/ca.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	c, err := Connect(t.Context(), "")
	must(t, err)
	c.Close()
}

func TestAReferenceCannotLeadToAnotherPath(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0f", 32)
	for ref, valid := range map[string]bool{
		"python": true, "localhost:5000/a/b:1.0": true, "a/b:1@" + digest: true, digest: true, digest[7:]: true,
		"": false, "../containers/x": false, "a/../../info": false, "a//b": false, "a?b": false, "a#b": false,
		"a b": false, "a%2Fb": false, "Python": false, "a?.b/c": false, "a#.b/c": false, "%2e%2e:1/c": false,
	} {
		if _, err := ParseReference(ref); (err == nil) != valid {
			t.Errorf("%q: %v", ref, err)
		}
	}
}
