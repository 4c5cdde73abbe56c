package backendtest

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/policy"
)

// server echoes a request's body, or says hello, on the host's loopback.
func (c *testCase) server(start func(http.Handler) *httptest.Server) (*httptest.Server, *atomic.Int32) {
	var hits atomic.Int32
	server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hits.Add(1)
		body, _ := io.ReadAll(r.Body)
		if len(body) == 0 {
			body = []byte("hello")
		}
		w.Header().Set("X-Sum", fmt.Sprintf("%x", sha256.Sum256(body)))
		_, _ = w.Write(body)
	}))
	c.Cleanup(server.Close)
	return server, &hits
}

func (c *testCase) allow(servers ...*httptest.Server) {
	for _, server := range servers {
		rule, err := policy.ParseRule(server.Listener.Addr().String())
		c.must(err)
		c.policy.Network.Allow = append(c.policy.Network.Allow, rule)
	}
}

func init() { addCases(networkCases) }

var networkCases = cases{
	"a socket cannot reach the host, even where a rule names it": func(c *testCase) {
		server, hits := c.server(httptest.NewServer)
		if c.Loopback {
			c.allow(server)
		}
		_, port, _ := strings.Cut(server.Listener.Addr().String(), ":")
		r := c.run(`
import socket
socket.create_connection(("127.0.0.1", ` + port + `), 5).sendall(b"GET / HTTP/1.0\r\n\r\n")`)
		c.expect(r, r.exited(1) && hits.Load() == 0, "no connection")
		response, err := server.Client().Get(server.URL)
		c.must(err)
		c.must(response.Body.Close())
	},
	"a program can serve itself on localhost": func(c *testCase) {
		if !c.Loopback {
			r := c.run("import socket; socket.socket()")
			c.expect(r, r.exited(1), "no IP socket")
			return
		}
		code := `
import http.server, socket, threading, urllib.request
devices = [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl", "veth", "tap"))]
assert not devices, devices
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        self.send_response(200); self.send_header("Content-Length", len(self.path)); self.end_headers()
        self.wfile.write(self.path.encode())
    def log_message(self, *args): pass
server = http.server.ThreadingHTTPServer(("localhost", 0), Handler, bind_and_activate=False)
server.socket.bind(("localhost", 0))
url = f"http://localhost:{server.socket.getsockname()[1]}/a?b"
try:
    urllib.request.urlopen(url)
    raise SystemExit("nobody listens yet")
except OSError:
    server.server_activate()
threading.Thread(target=server.serve_forever, daemon=True).start()
socket.create_connection(server.socket.getsockname()).close()
print(urllib.request.urlopen(url).read().decode())
`
		if c.has["requests"] {
			code += "import requests; s = requests.Session(); assert {s.get(url).text for _ in range(20)} == {'/a?b'}"
		}
		r := c.run(code)
		c.expect(r, r.Text == "/a?b\n", "its own answer, and no denial")
	},
	"allowed hosts are reached through the gate, and others are named": func(c *testCase) {
		plain, _ := c.server(httptest.NewServer)
		secure, _ := c.server(httptest.NewTLSServer)
		other, hits := c.server(httptest.NewServer)
		c.allow(plain, secure)
		if !c.Loopback {
			c.refused("--allow-net")
			return
		}
		c.config.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
		r := c.run(fmt.Sprintf(`
import concurrent.futures, hashlib, os, ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags &= ~ssl.VERIFY_X509_STRICT
def echo(url):
    body = bytes(range(256)) + b"\x10\x11\x10\x00\x10" + os.urandom(3 << 20) + b"\x10"
    response = urllib.request.urlopen(url, body, context=context)
    return response.read() == body and response.headers["X-Sum"] == hashlib.sha256(body).hexdigest()
print(set(concurrent.futures.ThreadPoolExecutor(4).map(echo, [%q, %q] * 2)))
for url in (%q, "https://blocked.test/"):
    try:
        urllib.request.urlopen(url)
    except OSError:
        print("caught")`, plain.URL, secure.URL, other.URL))
		c.expect(r, r.exited(0) && r.Stdout.Text == "{True}\ncaught\ncaught\n", "intact echoes and two failures")
		c.expect(r, hits.Load() == 0, "no request at the other server")
		c.expect(r, len(r.Denials) == 2 && r.Denials[0].Target == other.Listener.Addr().String(), "two denials")
		c.expect(r, strings.Contains(r.Text, "[sandbox: network access to blocked.test:443 denied: "), "a marker")
	},
}
