package gate

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
)

func listen(t testing.TB, handle func(*net.TCPConn)) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			go handle(conn)
		}
	}()
	return listener.Addr().String()
}

// viaProxy fetches a URL as a program would.
func viaProxy(t *testing.T, w *world, g *Gate, target string) string {
	address := listen(t, func(conn *net.TCPConn) { _ = g.ServeProxy(t.Context(), conn, w.observe) })
	roots, _ := g.roots()
	client := http.Client{
		Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: address}),
			TLSClientConfig: &tls.Config{RootCAs: roots}},
	}
	resp, err := client.Get(target)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(string(body), err)
}

// A script is a program that sends fixed bytes and then half-closes.
type script struct {
	io.Reader
	io.Writer
}

func (script) Close() error      { return nil }
func (script) CloseWrite() error { return nil }

func (w *world) play(g *Gate, sent string) string {
	var out bytes.Buffer
	_ = g.ServeProxy(context.Background(), script{strings.NewReader(sent), &out}, func(d Decision) {
		if out.Len() == 0 { // one that comes after the answer is lost, and missed
			w.observe(d)
		}
	})
	return out.String()
}

func TestProxyRefusals(t *testing.T) {
	for _, c := range []struct{ sent, answer, target string }{
		{"CONNECT B.test:443 HTTP/1.0\r\n\r\n",
			"403 glovebox: network access to b.test:443 denied: no rule allows it; add --allow-net b.test:443\r\n",
			"b.test:443"},
		{"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "403 ", "b.test:80"},
		{"CONNECT 127.1:81 HTTP/1.1\r\n\r\n", "403 ", "127.0.0.1:81"},
		{"GET http://localhost:81/ HTTP/1.1\r\n\r\n", "", "localhost:81"},
		{"GET http://localhost:81/ HTTP/1.1\r\nUser-Agent: Python-urllib/3.9\r\n\r\n", "403 ", "localhost:81"},
		{"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "400 ", ""},
		{"TRACE http://a.test/ HTTP/1.1\r\n\r\n", "400 ", ""},
		{"CONNECT a.test HTTP/1.1\r\n\r\n", "400 ", ""},
		{"\x16\x03\x01", "400 ", ""},
		{"GET http://a.test/ HTTP/1.1\r\nX: " + strings.Repeat("x", maxHeader) + "\r\n\r\n", "431 ", ""},
	} {
		w := &world{}
		got := strings.TrimPrefix(w.play(w.gate(t, "a.test"), c.sent), "HTTP/1.1 ")
		target := ""
		if len(w.decisions) == 1 && !w.decisions[0].Allowed {
			target = w.decisions[0].Target
		}
		if !strings.HasPrefix(got, c.answer) || (got == "") != (c.answer == "") || target != c.target ||
			w.lookups+len(w.dials) > 0 {
			t.Errorf("%.50q: answer %q, decisions %v, %d look-ups, dials %v", c.sent, got, w.decisions, w.lookups,
				w.dials)
		}
	}
}

func TestProxyForwardsOneRequest(t *testing.T) {
	w := &world{answers: []string{publicIP}}
	w.serve(t, publicIP+":80", false, func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(rw, "%s %s %s %v", r.Host, r.RequestURI, body, r.Header)
		if r.URL.Path != "/sized" {
			_ = http.NewResponseController(rw).Flush()
		}
		if r.URL.Path == "/cut" {
			panic(http.ErrAbortHandler)
		}
	})
	g := w.gate(t, "a.test")
	got := w.play(g, "POST http://a.test/a%2Fb?c HTTP/1.1\r\nHost: b.test\r\nExpect: 100-continue\r\n"+
		"Proxy-Authorization: x\r\nContent-Length: 2\r\n\r\nhi"+
		"GET http://a.test/second HTTP/1.1\r\n\r\n")
	contains(t, got, "100 Continue\r\n\r\nHTTP/1.1 200 OK", "Connection: close\r\n",
		"a.test /a%2Fb?c hi map[Connection:[close] Content-Length:[2]]\r\n0\r\n\r\n")
	if strings.Contains(got, "second") {
		t.Error("a second request was served")
	}
	contains(t, w.play(g, "GET http://a.test/sized HTTP/1.1\r\n\r\n"), "Content-Length: ", "\r\n\r\na.test /sized")
	contains(t, w.play(g, "GET http://a.test/ HTTP/1.0\r\n\r\n"), "\r\n\r\na.test /")
	contains(t, viaProxy(t, w, g, "http://a.test/cut"), "unexpected EOF")
	contains(t, w.play(g, "CONNECT a.test:443 HTTP/1.1\r\n\r\n"), "502 ", "connection refused")
}

func TestTunnelCarriesEarlyBytesAndHalfClose(t *testing.T) {
	w := &world{answers: []string{publicIP},
		servers: map[string]string{publicIP + ":443": listen(t, func(conn *net.TCPConn) {
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
			conn.Close()
		})}}
	payload := strings.Repeat("\x00\xffabc", 1<<19)
	if _, got, _ := strings.Cut(w.play(w.gate(t, "a.test"), "CONNECT a.test:443 HTTP/1.1\r\n\r\n"+payload),
		"\r\n\r\n"); got != payload {
		t.Errorf("got %d bytes back of %d", len(got), len(payload))
	}
}

func TestProxyLetsGoOfStalledConnections(t *testing.T) {
	for _, sent := range []string{
		"GET http://a.te", "GET http://a.test/ HTTP/1.1\r\n\r\n", "CONNECT a.test:80 HTTP/1.1\r\n\r\n",
		"POST http://a.test/ HTTP/1.1\r\nContent-Length: 9\r\n\r\nx",
	} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		w := &world{answers: []string{publicIP},
			servers: map[string]string{publicIP + ":80": listen(t, func(conn *net.TCPConn) {
				cancel()
				<-t.Context().Done()
				conn.Close()
			})}}
		g, done := w.gate(t, "a.test"), make(chan struct{})
		g.headerTimeout = 300 * time.Millisecond
		address := listen(t, func(conn *net.TCPConn) { _ = g.ServeProxy(ctx, conn, nil); close(done) })
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(conn, sent)
		select {
		case <-done:
		case <-time.After(20 * time.Second):
			t.Errorf("%q is still being served", sent)
		}
		conn.Close()
	}
}

func FuzzServeProxy(f *testing.F) {
	for _, target := range []string{
		"a.test:443", "b.test:80", "[::ffff:7f00:1]:80", "0x7f.1:80", "u@Bü.test.:1", "%00:1",
	} {
		f.Add("CONNECT " + target + " HTTP/1.1\r\n\r\n")
		f.Add("POST http://" + target + "/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n")
	}
	safe := regexp.MustCompile(`^[a-z0-9_.:\[\]-]{3,259}$`)
	wellFormed := regexp.MustCompile(`^(HTTP/1.1 100 Continue\r\n\r\n)?` +
		`(HTTP/1.1 [45]\d\d [ -~]+\r\n([ -~]+\r\n){3}\r\n[ -~]+\n)?$`)
	f.Fuzz(func(t *testing.T, sent string) {
		w := &world{answers: []string{publicIP}}
		if got := w.play(w.gate(t, "a.test:443"), sent); !wellFormed.MatchString(got) {
			t.Errorf("answer %q", got)
		}
		allowed := 0
		for _, d := range w.decisions {
			if d.Allowed {
				allowed++
			}
			if !safe.MatchString(d.Target) || d.Allowed != (d.Target == "a.test:443") {
				t.Errorf("decision %+v", d)
			}
		}
		if w.lookups != allowed || len(w.dials) > allowed || len(w.dials) == 1 && w.dials[0] != publicIP+":443" {
			t.Errorf("%d look-ups and dials %v after %v", w.lookups, w.dials, w.decisions)
		}
	})
}
