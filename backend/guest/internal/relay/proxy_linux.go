package relay

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/interior"
	"github.com/glovebox-sh/glovebox/internal/splice"
)

const maxHead = 32 << 10

// proxyPort is the same in every sandbox, because test caches, such as Go's, go by the variables that name it.
const proxyPort = 47128

// OfferProxy opens the proxy's port and returns its URL, or "" if the sandbox has no loopback.
func (r *Relay) OfferProxy() string {
	// On 127.0.0.1 the proxy would now and then have the very port that a rule opens to the host's localhost.
	l, err := r.listen(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 54}), proxyPort), "")
	if err != nil {
		return ""
	}
	r.proxy, l.take = l, func(client net.Conn) { r.arriving.Go(func() { r.route(client) }) }
	return "http://" + l.endpoint.String()
}

// route hands a connection to the host, for its gate to judge. A request for a port on which the program itself
// listens is served here, so that a client and a server in one sandbox find each other although a proxy is set.
func (r *Relay) route(client net.Conn) {
	data := readHead(client)
	if len(data) == 0 {
		_ = client.Close()
		return
	}
	head, body, _ := strings.Cut(string(data), "\r\n\r\n")
	headers := strings.Split(head, "\r\n")
	method, rest, _ := strings.Cut(headers[0], " ")
	target, version, _ := strings.Cut(rest, " ")
	authority, path, _ := strings.Cut(strings.TrimPrefix(target, "http://"), "/")
	server := r.dialOwn(authority)
	switch {
	case server == nil:
		_ = r.link.Post(protocol.Message{Body: protocol.Proxied{Head: data}, Conn: client})
		return
	case method == "CONNECT":
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	default:
		headers[0] = method + " /" + path + " " + version
		body = strings.Join(oneRequest(headers), "\r\n") + "\r\n\r\n" + body
		server = &closingResponse{TCPConn: server.(*net.TCPConn)}
	}
	go func() {
		defer client.Close()
		splice.Join(context.Background(), client, io.MultiReader(strings.NewReader(body), client), server)
	}()
}

func readHead(conn net.Conn) (data []byte) {
	for len(data) <= maxHead && !bytes.Contains(data, []byte("\r\n\r\n")) {
		data = slices.Grow(data, 1<<10)
		n, err := conn.Read(data[len(data):cap(data)])
		if data = data[:len(data)+n]; err != nil {
			break
		}
	}
	return data
}

func (r *Relay) dialOwn(authority string) net.Conn {
	host, text, err := net.SplitHostPort(authority)
	if err != nil {
		host, text = strings.Trim(authority, "[]"), "80"
	}
	port, err := strconv.ParseUint(text, 10, 16)
	switch host = strings.ToLower(host); {
	case err != nil:
	case host == "localhost":
		return r.dialInside(uint16(port), localhost, netip.IPv6Loopback())
	case host == "127.0.0.1" || host == "0.0.0.0" || host == interior.Hostname:
		return r.dialInside(uint16(port), localhost)
	case host == "::1":
		return r.dialInside(uint16(port), netip.IPv6Loopback())
	}
	return nil
}

// oneRequest makes a request the last on its connection, since the client's next could be for another host.
func oneRequest(lines []string) (kept []string) {
	connection := "Connection: close"
	for _, line := range lines {
		lower := strings.ToLower(line)
		if strings.HasPrefix(lower, "upgrade:") {
			connection = "Connection: Upgrade"
		}
		if !strings.HasPrefix(lower, "connection:") && !strings.HasPrefix(lower, "proxy-") {
			kept = append(kept, line)
		}
	}
	return append(kept, connection)
}

// A closingResponse is a connection to a server to whose response it adds "Connection: close".
type closingResponse struct {
	*net.TCPConn
	marked io.Reader
}

func (a *closingResponse) Read(p []byte) (int, error) {
	if a.marked == nil {
		n, err := a.TCPConn.Read(p)
		if n == 0 {
			return 0, err
		}
		start := string(p[:n])
		if !strings.HasPrefix(start, "HTTP/1.1 101") {
			start = strings.Replace(start, "\r\n", "\r\nConnection: close\r\n", 1)
		}
		a.marked = io.MultiReader(strings.NewReader(start), a.TCPConn)
	}
	return a.marked.Read(p)
}
