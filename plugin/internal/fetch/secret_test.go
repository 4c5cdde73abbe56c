package fetch

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

// lend opens the rig's secret to programs, for these requests, and returns a program's client.
func (r *rig) lend(allow ...string) *http.Client {
	secret := r.secrets["k"]
	secret.Programs, secret.Allow = true, allow
	r.secrets["k"] = secret
	config := r.gateConfig
	config.Secrets, config.Network.Public = r.ForPrograms(), policy.PublicAll
	g := gate.New(config)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { listener.Close(); g.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = g.ServeProxy(r.t.Context(), conn.(gate.Conn), func(gate.Decision) {}) }()
		}
	}()
	proxy := &url.URL{Scheme: "http", Host: listener.Addr().String()}
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}
}

func TestProgramsUseASecretWithoutSeeingIt(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Echo", req.Header.Get("X-Key"))
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		fmt.Fprintf(zipped, "tls=%v keys=%d %s<%s>", req.TLS != nil, len(req.Header["X-Key"]),
			req.Header.Get("X-Key"), req.Header.Get("Range")+req.Header.Get("X-Http-Method-Override"))
	})
	client := r.lend("POST /x/chat", "get /x/models/*")
	for request, want := range map[string]string{
		"POST http://example.com/x/chat?q=1":       "200 Key [secret:k] tls=true keys=1 Key [secret:k]<>",
		"GET http://example.com:443/x/models/a/b":  "200 Key [secret:k] tls=true",
		"GET http://127.0.0.1:81/x/models/a":       "200 Key [secret:k] tls=false",
		"GET http://other.test/x/chat":             "200 mine tls=false keys=1 mine<bytes=0-9DELETE>",
		"GET http://example.com/x/chat":            `add "GET /x/chat" to its allow`,
		"GET http://127.0.0.1:81/x/keys":           `add "GET /x/keys" to its allow`,
		"GET http://example.com/x/models/../keys":  "could take for another",
		"POST http://example.com/x/chat?_method=X": "could take for another",
		"POST http://example.com/x/chat?_METHOD=X": "could take for another",
	} {
		method, target, _ := strings.Cut(request, " ")
		req, _ := http.NewRequest(method, target, strings.NewReader("body"))
		req.Header = http.Header{"X-Key": {"mine"}, "X-Http-Method-Override": {"DELETE"}, "Range": {"bytes=0-9"}}
		resp, err := client.Do(req)
		if err != nil {
			t.Fatal(request, err)
		}
		var body io.Reader = resp.Body
		if resp.Header.Get("Content-Encoding") != "" {
			body, _ = gzip.NewReader(body)
		}
		text, err := io.ReadAll(body)
		resp.Body.Close()
		if got := fmt.Sprintf("%d %s %s", resp.StatusCode, resp.Header.Get("Echo"), text); err != nil ||
			!strings.Contains(got, want) {
			t.Errorf("%s: got %q, %v; want %q", request, got, err, want)
		}
	}
}

// A recorded connection sends fixed bytes, and keeps the answer.
type recorded struct {
	io.Reader
	strings.Builder
}

func (*recorded) Close() error      { return nil }
func (*recorded) CloseWrite() error { return nil }
func (*recorded) Accept() error     { return nil }
func (*recorded) Reset() error      { return nil }

func TestASecretsHostIsNeverReachedInClearText(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprintf(w, "tls=%v keys=%d", req.TLS != nil, len(req.Header["X-Key"]))
	})
	r.lend()
	config := r.gateConfig
	config.Secrets, config.Network.Public = r.ForPrograms(), policy.PublicAll
	g := gate.New(config)
	defer g.Close()
	const get = "GET /x/ HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"
	const upgrade = "GET /x/ HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	for _, c := range []struct{ host, port, sent, want string }{
		{"example.com", "80", get, "tls=true keys=1"},
		{"example.com", "443", get, "tls=true keys=1"},
		{"example.com", "80", upgrade, "use wss://"},
		{"example.com", "80", "CONNECT example.com:80 HTTP/1.1\r\n\r\n" + get, "HTTP/1.1 400"},
		{"other.test", "80", get, "tls=false keys=0"},
	} {
		to, _ := policy.ParseEndpoint(c.host, c.port)
		direct := &recorded{Reader: strings.NewReader(c.sent)}
		_ = g.ServeDirect(t.Context(), direct, to, nil)
		tunnel := &recorded{Reader: strings.NewReader("CONNECT " + to.String() + " HTTP/1.1\r\n\r\n" + c.sent)}
		_ = g.ServeProxy(t.Context(), tunnel, nil)
		if !strings.Contains(direct.String(), c.want) || !strings.Contains(tunnel.String(), c.want) {
			t.Errorf("%s %q: want %q, got %q and %q", to, c.sent, c.want, direct, tunnel)
		}
	}
	r.check(`{"url":"http://example.com/x/"}`, `"code":"denied"`, "use https://")
	r.check(`{"url":"http://other.test/x/"}`, "tls=false")
}

func TestAProgramsAnswerStreams(t *testing.T) {
	heard := make(chan struct{})
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, "data: one\n"+token[:5])
		_ = http.NewResponseController(w).Flush()
		select {
		case <-heard:
			fmt.Fprint(w, token[5:])
		case <-req.Context().Done():
		}
	})
	resp, err := r.lend().Get("http://example.com/x/")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body := bufio.NewReader(resp.Body)
	first, _ := body.ReadString('\n')
	close(heard)
	if rest, err := io.ReadAll(body); first != "data: one\n" || string(rest) != "[secret:k]" || err != nil {
		t.Errorf("got %q, then %q, %v", first, rest, err)
	}
}

func TestAllowBindsHTTPRequest(t *testing.T) {
	r := newRig(t, nil)
	r.lend("GET /headers", "GET /redirect-to")
	const call = `{"url":"https://example.com%s","followRedirects":true,"auth":{"type":"secret","name":"k"}}`
	r.check(fmt.Sprintf(call, "/redirect-to?url=/headers"), `"status":200`, "Key [secret:k]")
	r.check(fmt.Sprintf(call, "/get"), `"code":"denied"`, `add "GET /get"`)
	r.check(fmt.Sprintf(call, "/redirect-to?url=/get"), `"code":"denied"`, `add "GET /get"`)
}

func TestCheckAllow(t *testing.T) {
	for entry, valid := range map[string]bool{
		"GET /": true, " post  /a/*/b/ ": true, "* /*": true,
		"": false, "/a": false, "GET a": false, "FETCH /a": false,
		"GET /a*": false, "GET /a?b": false, "GET /../a": false,
	} {
		if err := CheckAllow(entry); (err == nil) != valid {
			t.Errorf("%q: %v", entry, err)
		}
	}
}

// However often a server decodes an allowed path, and whatever it takes for a slash, the path stays in its folder.
func TestAnAllowedPathStaysWhereItIsAllowed(t *testing.T) {
	secret, random := Secret{Allow: []string{"GET /v1/models/*"}}, rand.New(rand.NewPCG(1, 1))
	pieces := strings.Fields(`/ / / a a keys models . .. %2e %2E%2e %252e %2f %252F %5c ; ;x %00 %20`)
	allowed := 0
	for range 20_000 {
		target := "/v1/models"
		for range 1 + random.IntN(6) {
			target += pieces[random.IntN(len(pieces))]
		}
		if !secret.allows("GET", httptest.NewRequest("GET", target, nil).URL) {
			continue
		}
		allowed++
		for read := range 3 {
			tidied := path.Clean(strings.NewReplacer(`\`, "/", ";x", "", ";", "", " ", "").Replace(target))
			if !strings.HasPrefix(tidied, "/v1/models/") {
				t.Fatalf("after %d decodings, %q is %q", read, target, tidied)
			}
			target = unescape(target)
		}
	}
	if allowed < 100 {
		t.Errorf("only %d paths were allowed", allowed)
	}
}
