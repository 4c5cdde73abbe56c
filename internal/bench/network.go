//go:build linux

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// bulk prints the megabytes a second of one download. It takes the proxies to use, and a URL.
const bulk = `
import time, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler(%s))
began = time.perf_counter()
source = opener.open(%q)
size = sum(map(len, iter(lambda: source.read(1 << 20), b"")))
assert size == 1 << 30
print(round(size / 1e6 / (time.perf_counter() - began)))`

// ping prints the median microseconds of a round trip to Redis, once that listens.
const ping = `
import socket, statistics, time
def once():
    began = time.perf_counter()
    redis.sendall(b"PING\r\n")
    assert redis.recv(16) == b"+PONG\r\n"
    return time.perf_counter() - began
for _ in range(100):
    redis = socket.socket()
    if redis.connect_ex(("127.0.0.1", %d)) == 0:
        break
    time.sleep(0.05)
print(round(statistics.median(once() for _ in range(2000)) * 1e6))`

func (b *bench) network() {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(gibibyte))
		_, _ = io.Copy(w, payload())
	}))
	defer web.Close()
	free := check(net.Listen("tcp", "127.0.0.1:0"))
	port := free.Addr().(*net.TCPAddr).Port
	must(free.Close())
	redis := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", b.dir)
	hasRedis := works("Redis", redis.Start)
	if hasRedis {
		defer func() { _ = redis.Process.Kill() }()
	}

	table("Where", "Through the proxy, MB/s", "Direct, MB/s", "Redis PING, µs")
	row := func(name string, proxied bool, argv ...string) {
		cell := func(wanted bool, code string) string {
			if !wanted {
				return ""
			}
			cmd := b.command(append(argv, "-c", code)...)
			cmd.Stderr = os.Stderr
			return strings.TrimSpace(string(check(cmd.Output())))
		}
		fmt.Printf("| %s | %s | %s | %s |\n", name, cell(proxied, fmt.Sprintf(bulk, "None", web.URL)),
			cell(true, fmt.Sprintf(bulk, "{}", web.URL)), cell(hasRedis, fmt.Sprintf(ping, port)))
	}
	row("No sandbox", false, b.python)
	for _, backend := range b.backends {
		row("`"+backend+"`", true, b.glovebox(backend, "python", "--timeout", "0",
			"--allow-net", web.Listener.Addr().String(), "--allow-net", free.Addr().String())...)
	}
}
