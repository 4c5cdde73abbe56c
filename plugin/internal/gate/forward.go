package gate

import (
	"io"
	"net/http"
	"net/http/httputil"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

// forward relays one plain HTTP request and its response, and then whatever protocol the two agree to switch to.
func (g *Gate) forward(conn Conn, in io.Reader, req *http.Request, to policy.Endpoint, observe func(Decision)) error {
	r, err := g.route(req.Context(), "http", to, observe)
	if err != nil {
		return err
	}
	upgrade := req.Header.Get("Upgrade")
	if !httpguts.HeaderValuesContainsToken(req.Header["Connection"], "upgrade") {
		upgrade = ""
	}
	prepareToForward(conn, req)
	if upgrade != "" {
		req.Header["Connection"], req.Header["Upgrade"] = []string{"Upgrade"}, []string{upgrade}
	}
	req.Close = upgrade == ""
	resp, err := g.send(req, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		respond(conn, req, resp)
		return nil
	}
	server, switched := resp.Body.(io.ReadWriteCloser)
	if !switched || upgrade == "" {
		return failure(Connect, "%s switched protocols unasked", r.to)
	}
	writeHead(conn, resp)
	splice.Join(req.Context(), conn, in, server)
	return nil
}

// prepareToForward answers what a program's request asks of us, and takes out what must not be sent on.
func prepareToForward(conn Conn, req *http.Request) {
	if strings.EqualFold(req.Header.Get("Expect"), "100-continue") {
		req.Header.Del("Expect")
		_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n") // A failure shows again with the body.
	}
	dropHopHeaders(req.Header)
	if _, ok := req.Header["User-Agent"]; !ok {
		req.Header.Set("User-Agent", "") // or Go would add its own
	}
	if req.Body != http.NoBody {
		req.Body = io.NopCloser(req.Body) // its Close would wait for the rest
	}
}

// writeHead writes all of a response but its body, in one piece.
func writeHead(conn Conn, resp *http.Response) {
	resp.ProtoMajor, resp.ProtoMinor = 1, 1
	head, _ := httputil.DumpResponse(resp, false)
	_, _ = conn.Write(head) // A failure shows again with the body.
}

// respond passes a response to the program as it arrives.
func respond(conn Conn, req *http.Request, resp *http.Response) {
	// Chunks are kept so that the program can tell a whole body from a cut one.
	if resp.Body == http.NoBody || !req.ProtoAtLeast(1, 1) {
		resp.TransferEncoding = nil
	}
	chunked := len(resp.TransferEncoding) > 0
	dropHopHeaders(resp.Header)
	resp.Close, resp.Trailer = true, nil
	writeHead(conn, resp)

	var body io.Writer = conn
	if chunked {
		body = httputil.NewChunkedWriter(conn)
	}
	switch readErr, writeErr := splice.Pump(body, resp.Body); {
	case readErr != nil && !chunked && resp.ContentLength < 0:
		_ = splice.Reset(conn) // Only the way that the connection ends can show that this body is cut.
	case readErr == nil && writeErr == nil:
		if chunked {
			_, _ = io.WriteString(conn, "0\r\n\r\n")
		}
		_ = conn.CloseWrite()
	}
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
