package conformance

import (
	"bufio"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/plugin"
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

// echoServer returns the port of a server that sends back all that a client says, once that has finished, and counts
// the bytes.
func (c *testCase) echoServer() (port string, heard *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	c.Cleanup(func() { _ = listener.Close() })
	heard = new(atomic.Int64)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				said, _ := io.ReadAll(conn)
				heard.Add(int64(len(said)))
				_, _ = conn.Write(said)
			}()
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port, heard
}

func (c *testCase) allow(servers ...*httptest.Server) {
	for _, server := range servers {
		c.allowRules(server.Listener.Addr().String())
	}
}

func (c *testCase) allowRules(texts ...string) {
	for _, text := range texts {
		rule, err := policy.ParseRule(text)
		c.must(err)
		c.policy.Network.Allow = append(c.policy.Network.Allow, rule)
	}
}

const directClients = `
import os, socket
def echoes(sock, data):
    with sock:
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        return sock.makefile("rb").read() == data
with socket.socket() as own:
    own.bind(("", port))
for host in ("localhost", "127.0.0.1", "Echo.localhost"):
    assert echoes(socket.create_connection((host, port)), os.urandom(300_000)), host
with socket.create_server(("", port)):
    assert echoes(socket.create_connection(("echo.localhost", port), 60), b"not its own server")
many = [socket.create_connection(("127.0.0.1", port)) for _ in range(300)]
assert all(echoes(sock, b"%d" % i) for i, sock in enumerate(reversed(many)))
for place in (("localhost", closed), ("blocked.test", port)):
    try:
        socket.create_connection(place)
    except (ConnectionRefusedError, socket.gaierror):
        continue
    raise SystemExit(place)
print("done")`

const cutDownloads = `
import os, socket
address, port = os.environ["http_proxy"].removeprefix("http://").split(":")
for to in (place, (address, int(port))):
    sock = socket.create_connection(to)
    sock.sendall(b"GET http://%b:%d/ HTTP/1.0\r\n\r\n" % (place[0].encode(), place[1]))
    try:
        print(sock.makefile("rb").read())
    except ConnectionResetError:
        print("reset")`

// cutUpload ends once every buffer on the way to a server that does not read is full.
const cutUpload = `
import socket
sock, sent = socket.create_connection(place), 0
sock.settimeout(0.5)
try:
    while True:
        sent += sock.send(bytes(1 << 16))
except socket.timeout:
    print(sent)`

const tunnelledUpload = `
import os, socket
sock = socket.create_connection(os.environ["http_proxy"].removeprefix("http://").split(":"))
sock.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % port)
sock.recv(999)
sock.sendall(bytes(1 << 20))
os._exit(0)`

func init() { addCases(networkCases) }

var networkCases = cases{
	"a socket reaches the host only where a rule names it": func(c *testCase) {
		other, hits := c.server(httptest.NewServer)
		_, closed, _ := strings.Cut(other.Listener.Addr().String(), ":")
		if !c.Loopback {
			r := c.run("import socket; socket.create_connection(('127.0.0.1', " + closed + "), 5)")
			c.expect(r, r.exited(1) && hits.Load() == 0, "no connection")
			return
		}
		port, _ := c.echoServer()
		c.allowRules("localhost:"+port, "echo.localhost:"+port)
		r := c.run("port, closed = " + port + ", " + closed + directClients)
		c.expect(r, r.exited(0) && r.Stdout.Text == "done\n" && hits.Load() == 0, "echoes, and nothing else")
		c.expect(r, len(r.Denials) == 2 && r.Denials[0].Target != r.Denials[1].Target, "two denials")
		for _, rule := range []string{"127.0.0.1:" + closed, "blocked.test"} {
			c.expect(r, strings.Contains(r.Text, "add --allow-net "+rule), "the rule to add")
		}
	},
	"the proxy takes no port of localhost": func(c *testCase) {
		if c.Loopback {
			c.prints(`
import os, socket
address, port = os.environ["http_proxy"].removeprefix("http://").split(":")
print(*(socket.socket().connect_ex((each, int(port))) == 0 for each in (address, "127.0.0.1")))`, "True False")
		}
	},
	"a command's last words are delivered, and an allowed port is free for its own server": func(c *testCase) {
		if !c.Loopback {
			return
		}
		port, heard := c.echoServer()
		c.allowRules("127.0.0.1:" + port)
		c.config.NoUndo = true
		r := c.callTool(c.newSession(), "exec", args{"argv": []string{"python3", "-c", `
import socket
place = ("127.0.0.1", ` + port + `)
first = socket.create_connection(place)
first.sendall(b"first")
first.shutdown(socket.SHUT_WR)
assert first.recv(9) == b"first"
with socket.create_server(("", place[1])) as own:
    socket.create_connection(place).sendall(b"inside")
    assert own.accept()[0].recv(9) == b"inside"`}})
		c.expect(r, r.exited(0) && len(r.Denials) == 0, "its own server")
		c.ok("import socket; socket.create_connection(('localhost', " + port + ")).sendall(b'last')")
		c.await("the server has heard both", func() bool { return heard.Load() == int64(len("firstlast")) })
		heard.Store(0)
		c.ok("port = " + port + tunnelledUpload)
		c.await("the tunnel has carried it all", func() bool { return heard.Load() == 1<<20 })
	},
	"a stream that is cut short does not look whole, either way": func(c *testCase) {
		if !c.Loopback {
			return
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		c.must(err)
		defer listener.Close()
		c.allowRules(listener.Addr().String())
		go func() {
			for range 2 {
				if conn, err := listener.Accept(); err == nil {
					_, _ = http.ReadRequest(bufio.NewReader(conn))
					_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nhalf")
					_ = conn.(*net.TCPConn).SetLinger(0)
					_ = conn.Close()
				}
			}
		}()
		host, port, _ := net.SplitHostPort(listener.Addr().String())
		place := "place = '" + host + "', " + port
		c.prints(place+cutDownloads, "reset\nreset")

		sent := c.ok(place + cutUpload)
		conn, err := listener.Accept()
		c.must(err)
		defer conn.Close()
		if got, err := io.Copy(io.Discard, conn); err == nil && fmt.Sprint(got) != sent {
			c.Errorf("an upload of %s bytes ended after %d, as a whole one does", sent, got)
		}
	},
	"a job's port reaches later calls that are as wide, and a browser if it is published": func(c *testCase) {
		if !c.Loopback {
			c.config.Publish = map[uint16]uint16{8000: 8000}
			c.refused("--publish")
			return
		}
		free, _ := c.server(httptest.NewServer)
		free.Close()
		c.config.Publish = map[uint16]uint16{uint16(free.Listener.Addr().(*net.TCPAddr).Port): 80}
		c.write("page", "from the job")
		session := c.newSession()
		const wide, narrow = policy.WorkspaceWrite, policy.ReadOnly
		as := func(mode policy.Mode, tool string, given args) result {
			from := plugin.Caller{Scope: &plugin.Scope{Mode: mode}}
			r, err := c.send(c.Context(), session, plugin.Call{Tool: tool, Caller: from}, given)
			c.must(err)
			return r
		}
		page, client := args{"url": "http://localhost/page"}, args{"code": `
import http.client, urllib.request
direct = http.client.HTTPConnection("localhost")
direct.request("GET", "/page")
print(direct.getresponse().read() == urllib.request.urlopen("http://127.0.0.1/page").read() == b"from the job")`}
		as(wide, "exec", args{"command": "exec python3 -m http.server 80", "run_in_background": true})
		c.await("the job answers", func() bool { return strings.HasSuffix(as(wide, "http_request", page).Text, "job") })
		r := as(wide, "python", client)
		c.expect(r, strings.HasPrefix(r.Text, "True\n[sandbox: localhost:80 was run "), "the page, both ways")

		r = as(narrow, "http_request", page)
		c.expect(r, strings.Contains(r.Text, "denied"), "a denial")
		r = as(narrow, "python", client)
		c.expect(r, r.exited(1) && strings.Contains(r.Text, "refused"), "no connection")
		r = as(wide, "grade", client)
		c.expect(r, strings.Contains(string(r.JSON), "ConnectionRefusedError"), "no connection")

		response, err := http.Get(free.URL + "/page")
		c.must(err)
		body, _ := io.ReadAll(response.Body)
		c.must(response.Body.Close())
		c.expect(result{Text: string(body)}, string(body) == "from the job", "the page")

		as(wide, "job_kill", args{"job_id": "exec-1"})
		as(wide, "job_output", args{"job_id": "exec-1", "wait": true})
		r = as(wide, "http_request", page)
		c.expect(r, strings.Contains(r.Text, "denied"), "a denial")
	},
	"a program can serve itself on localhost": func(c *testCase) {
		if !c.Loopback {
			r := c.run("import socket; socket.socket()")
			c.expect(r, r.exited(1), "no IP socket")
			return
		}
		if !c.Firewalled {
			c.prints(`
import socket
print([name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl", "veth", "tap"))])`, "[]")
		}
		code := `
import http.server, socket, threading, urllib.request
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

		// Many clients hide what a proxy answers.
		secure.Close()
		r = c.run(fmt.Sprintf(`import urllib.request
try: urllib.request.urlopen(%q)
except OSError: exit(1)`, secure.URL))
		c.expect(r, strings.Contains(r.Text, "[sandbox: cannot connect to 127.0.0.1:"), "why an allowed host failed")
	},
}
