package gate

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
)

// forward relays one plain HTTP request and its response.
func (g *Gate) forward(conn Conn, req *http.Request, r *route) error {
	if strings.EqualFold(req.Header.Get("Expect"), "100-continue") {
		req.Header.Del("Expect")
		if _, err := io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n"); err != nil {
			return err
		}
	}
	dropHopHeaders(req.Header)
	if _, ok := req.Header["User-Agent"]; !ok {
		req.Header.Set("User-Agent", "") // or Go would add its own
	}
	if req.Body != http.NoBody {
		req.Body = io.NopCloser(req.Body) // its Close would wait for the rest
	}
	req.Close = true
	resp, err := g.send(req, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return failure(Connect, "%s switched protocols, which needs CONNECT", r.to)
	}

	// Chunks are kept so that the program can tell a whole body from a cut one.
	chunked := len(resp.TransferEncoding) > 0 && resp.Body != http.NoBody && req.ProtoAtLeast(1, 1)
	dropHopHeaders(resp.Header)
	resp.Header.Set("Connection", "close")
	if chunked {
		resp.Header.Set("Transfer-Encoding", "chunked")
	}
	var head bytes.Buffer
	fmt.Fprintf(&head, "HTTP/1.1 %s\r\n", resp.Status)
	_ = resp.Header.Write(&head)
	head.WriteString("\r\n")
	_, _ = conn.Write(head.Bytes()) // a failure shows again with the body

	var body io.Writer = conn
	if chunked {
		body = httputil.NewChunkedWriter(conn)
	}
	if readErr, writeErr := pump(body, resp.Body); readErr == nil && writeErr == nil {
		if chunked {
			_, _ = io.WriteString(conn, "0\r\n\r\n")
		}
		_ = conn.CloseWrite()
	}
	return nil
}

var hopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Upgrade",
}

// dropHopHeaders removes what concerns one connection only (RFC 9110, 7.6.1).
func dropHopHeaders(header http.Header) {
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ","), ",") {
		header.Del(strings.TrimSpace(name))
	}
	for _, name := range hopHeaders {
		header.Del(name)
	}
}
