package gate

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/policy"
)

// A dialler is a program that connects without a proxy. What becomes of its connection is noted among its input.
type dialler struct{ script }

func (d dialler) Accept() error { _, err := io.WriteString(d, "[accepted]"); return err }
func (d dialler) Reset() error  { _, err := io.WriteString(d, "[reset]"); return err }

func echo(conn *net.TCPConn) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}

func TestDirectConnections(t *testing.T) {
	address := listen(t, echo)
	w := &world{answers: []string{publicIP, publicIP, "10.0.0.1"}, servers: map[string]string{
		publicIP + ":5432": address, "127.0.0.1:6379": address, "10.0.0.1:5432": address,
	}}
	g := w.gate(t, "*.db.test:5432-5433", "localhost:6379-6380")
	for _, c := range []struct{ host, port, want string }{
		{"a.db.test", "5432", "[accepted]ping"},
		{"a.db.test", "5433", "[accepted][reset]"},
		{"rebound.db.test", "5432", "[accepted][reset]"},
		{"a.db.test", "5434", "[reset]"},
		{"127.0.0.1", "6379", "[accepted]ping"},
		{"127.0.0.1", "6380", "[reset]"},
	} {
		var got bytes.Buffer
		to, _ := policy.ParseEndpoint(c.host, c.port)
		err := g.ServeDirect(context.Background(), dialler{script{strings.NewReader("ping"), &got}}, to, w.observe)
		if got.String() != c.want || (err == nil) != strings.HasSuffix(c.want, "ping") {
			t.Errorf("%s: got %q, %v; want %q", to, &got, err, c.want)
		}
	}
	if slices.Contains(w.dials, "10.0.0.1:5432") || len(w.decisions) != 6 {
		t.Errorf("dialled %q after %+v", w.dials, w.decisions)
	}
}

func TestOnlyAnAllowedNameIsLookedUp(t *testing.T) {
	w := &world{answers: []string{publicIP, ""}}
	g := w.gate(t, "*.db.test:5432", "0.0.0.0/0")
	for _, name := range []string{"db.test", "data.other.test", "a b.db.test", "0x7f.1", ""} {
		if ports, err := g.Resolve(t.Context(), name, true, w.observe); ports != nil || err == nil || w.lookups > 0 {
			t.Errorf("%q: got %v, %v, after %d look-ups", name, ports, err, w.lookups)
		}
	}
	contains(t, w.decisions[0].Reason, "add --allow-net db.test, with :PORT")
	if ports, err := g.Resolve(t.Context(), "a.db.test", true, nil); !slices.Equal(ports, []uint16{5432}) {
		t.Errorf("got %v, %v", ports, err)
	}
	if ports, err := g.Resolve(t.Context(), "gone.db.test", true, nil); ports != nil || w.lookups != 2 {
		t.Errorf("got %v, %v", ports, err)
	}
}

func TestAnUpgradePassesThroughTheProxy(t *testing.T) {
	w := &world{answers: []string{publicIP}}
	w.serve(t, publicIP+":80", false, func(rw http.ResponseWriter, r *http.Request) {
		conn, in, _ := http.NewResponseController(rw).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: "+r.Header.Get("Connection")+
			"\r\nUpgrade: "+r.Header.Get("Upgrade")+"\r\n\r\n")
		_, _ = io.CopyN(conn, in, int64(len("ping")))
	})
	const head = " HTTP/1.1\r\nHost: a.test\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n"
	for _, target := range []string{"http://a.test/", "ws://a.test/"} {
		contains(t, w.play(w.gate(t, "a.test"), "GET "+target+head+"ping"), "Upgrade: websocket\r\n\r\nping")
	}
}

func TestProxyVariablesAndNames(t *testing.T) {
	w := &world{answers: []string{"10.0.0.1"}, env: map[string]string{
		"https_proxy": "lower.test:1", "HTTPS_PROXY": "upper.test:1", "no_proxy": "x.test, .corp.test", "NO_PROXY": "*",
	}}
	g := w.gate(t, "*.test")
	for host, proxied := range map[string]bool{"corp.test": false, "a.corp.test": false, "acorp.test": true} {
		to, _ := policy.ParseEndpoint(host, "443")
		if via, err := g.upstream("https", to); err != nil || (via != nil && via.Host == "lower.test:1") != proxied {
			t.Errorf("%s: got %v, %v", host, via, err)
		}
	}
	contains(t, get(g, "https://a.test/"), "add --proxy-dns")
	g.config.Network.ProxyDNS = true
	contains(t, get(g, "https://a.test/"), "cannot connect to the upstream proxy lower.test:1")
	contains(t, get(g, "https://10.0.0.1/"), "denied")
	contains(t, get(g, "https://a.corp.test/"), "denied")
}
