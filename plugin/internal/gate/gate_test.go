package gate

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

const publicIP = "93.184.216.34"

// A world is a stub network. Only the addresses in servers answer, and each of
// those is a listener on loopback.
type world struct {
	servers, env map[string]string
	answers      []string // one for each look-up; the last repeats

	mu            sync.Mutex
	lookups       int
	dials         []string
	decisions     []Decision
	caPEM         []byte
	allowedPublic bool
}

func (w *world) observe(d Decision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.decisions = append(w.decisions, d)
}

func (w *world) lookup(_ context.Context, _ string) (addrs []netip.Addr, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lookups++; len(w.answers) > 0 {
		for text := range strings.FieldsSeq(w.answers[min(w.lookups, len(w.answers))-1]) {
			addrs = append(addrs, netip.MustParseAddr(text))
		}
	}
	return addrs, nil
}

func (w *world) dial(_ context.Context, _, address string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dials = append(w.dials, address); w.servers[address] == "" {
		return nil, errors.New("connection refused")
	}
	return net.Dial("tcp", w.servers[address])
}

func (w *world) gate(t testing.TB, allow ...string) *Gate {
	config := Config{
		Programs: !w.allowedPublic, CAPEM: w.caPEM, Lookup: w.lookup, Dial: w.dial,
		Getenv: func(name string) string { return w.env[name] },
	}
	for _, text := range allow {
		rule, err := policy.ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		config.Network.Allow = append(config.Network.Allow, rule)
	}
	g := New(config)
	t.Cleanup(g.Close)
	return g
}

// serve starts a server. With TLS its certificate covers example.com.
func (w *world) serve(t testing.TB, address string, secure bool, handler http.HandlerFunc) {
	server := httptest.NewUnstartedServer(handler)
	if secure {
		server.StartTLS()
		w.caPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	if w.servers == nil {
		w.servers = map[string]string{}
	}
	w.servers[address] = server.Listener.Addr().String()
}

func hello(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello ", r.Host) }

// get returns the body, or the error's code and message.
func get(g *Gate, url string) string {
	req, _ := http.NewRequest(http.MethodGet, url, nil)
	resp, err := g.RoundTrip(req, nil)
	if e, ok := errors.AsType[*Error](err); ok {
		return fmt.Sprint(e.Code, ": ", e)
	} else if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	w := &world{allowedPublic: true, answers: []string{"10.0.0.1 8.8.8.8 " + publicIP, "127.0.0.1"}}
	w.serve(t, publicIP+":80", false, hello)
	g := w.gate(t)
	contains(t, get(g, "http://A.test./"), "hello a.test")
	contains(t, get(g, "http://a.test/"), "denied: ", "loopback address 127.0.0.1")
	if w.lookups != 2 || !slices.Equal(w.dials, []string{"8.8.8.8:80", publicIP + ":80"}) {
		t.Errorf("%d look-ups, dials %v", w.lookups, w.dials)
	}
}

func TestAFailedLookUpDoesNotNameTheResolver(t *testing.T) {
	hangsUp := listen(t, func(conn *net.TCPConn) { _ = splice.Reset(conn) })
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", hangsUp)
	}}
	_, err := resolver.LookupNetIP(t.Context(), "ip", "a.test.")
	contains(t, fmt.Sprint(err), hangsUp)

	for _, c := range []struct {
		err         error
		proxy, want string
	}{
		{err, "", "dns: cannot resolve a.test: this machine's DNS server gave no answer"},
		{&net.DNSError{IsNotFound: true}, "", "dns: cannot resolve a.test: no such host"},
		{err, "p.test:1", "connect: cannot resolve the upstream proxy p.test:1"},
	} {
		g := New(Config{
			Lookup: func(context.Context, string) ([]netip.Addr, error) { return nil, c.err },
			Dial:   func(context.Context, string, string) (net.Conn, error) { return nil, c.err },
			Getenv: func(name string) string { return map[string]string{"http_proxy": c.proxy}[name] },
		})
		if got := get(g, "http://a.test/"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestCompanyCA(t *testing.T) {
	w := &world{answers: []string{publicIP}}
	w.serve(t, publicIP+":443", true, hello)
	w.caPEM = []byte("\uFEFF" + strings.ReplaceAll(string(w.caPEM), "\n", "\r\n"))
	contains(t, get(w.gate(t, "example.com"), "https://example.com/"), "hello example.com")
	contains(t, get(w.gate(t, "a.test"), "https://a.test/"), "tls: ", "not a.test")
	w.caPEM = nil
	contains(t, get(w.gate(t, "example.com"), "https://example.com/"), "tls: ", "--ca-file")
	w.caPEM = []byte("junk")
	contains(t, get(w.gate(t, "example.com"), "https://example.com/"), "tls: ", "no PEM certificate")
}

func TestUpstreamProxy(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		w := &world{}
		w.serve(t, publicIP+":443", true, hello)
		origin := w.servers[publicIP+":443"]
		w.serve(t, "127.0.0.1:3128", scheme == "https", func(rw http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Proxy-Authorization") != "Basic dTpodW50ZXIy":
				rw.WriteHeader(http.StatusProxyAuthRequired)
			case r.Method != http.MethodConnect:
				fmt.Fprint(rw, "proxied ", r.RequestURI)
			case r.RequestURI == "example.com:443":
				server, _ := net.Dial("tcp", origin)
				conn, _, _ := http.NewResponseController(rw).Hijack()
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
				splice.Join(context.Background(), conn.(Conn), conn, server)
			}
		})
		proxy := scheme + "://u:hunter2@127.0.0.1:3128"
		w.env = map[string]string{"HTTPS_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "direct.test"}
		g := w.gate(t, "example.com", "*.test")
		contains(t, get(g, "https://example.com/"), "hello example.com")
		contains(t, get(g, "http://example.com/x"), "proxied http://example.com/x")
		contains(t, viaProxy(t, w, g, "https://example.com/"), "hello example.com")
		contains(t, viaProxy(t, w, g, "http://example.com/x"), "proxied http://example.com/x")
		contains(t, get(g, "http://direct.test/"), "dns: ")
		contains(t, get(g, "http://example.org/"), "denied: ")
		w.answers = []string{publicIP + " 10.0.0.1"}
		contains(t, get(g, "http://a.test/"), "denied: ", "private")

		for value, want := range map[string]string{
			scheme + "://u:hunter3@127.0.0.1:3128": "answered 407",
			"u:hunter3@gone.test:1":                "upstream proxy gone.test:1",
			"http://u:hunter3/x@p.test":            "ALL_PROXY is not", "http://u:1/hunter3@p.test": "ALL_PROXY is not",
			"ftp://p.test": "ALL_PROXY is not",
		} {
			w.env = map[string]string{"ALL_PROXY": value}
			for _, url := range []string{"http://example.com/", "https://example.com/"} {
				if got := get(w.gate(t, "example.com"), url); !strings.Contains(got, want) ||
					strings.Contains(got, "hunter") {
					t.Errorf("%s through %s: %s", url, value, got)
				}
			}
		}
	}
}

func TestSOCKSUpstream(t *testing.T) {
	address := listen(t, func(conn *net.TCPConn) {
		defer conn.Close()
		buf := make([]byte, 1024)
		for _, reply := range []string{"\x05\x00", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"} {
			_, _ = conn.Read(buf)
			fmt.Fprint(conn, reply)
		}
		host := string(buf[5 : 5+buf[4]])
		_, _ = conn.Read(buf)
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nsocks ", host)
	})
	w := &world{
		servers: map[string]string{"p.test:1080": address}, env: map[string]string{"all_proxy": "socks5h://p.test"},
	}
	contains(t, get(w.gate(t, "a.test"), "http://a.test/"), "socks a.test")
}
