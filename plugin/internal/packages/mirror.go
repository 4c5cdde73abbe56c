package packages

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

const (
	// mirrorHost is the only host that an installer knows. It is never looked up.
	mirrorHost  = "index.invalid"
	maxDownload = 8 << 30
)

// A Mirror is the whole network of one installer. It serves the index's page
// for a package, and the files that those pages list, fetching both through the
// gate. So the installer never learns the index's address or credentials, and
// neither a dependency nor a build can reach anything else.
type Mirror struct {
	Index Index
	Gate  *gate.Gate
	// Allow, unless it is empty, has the names of the only packages served.
	Allow []string
	// Requirements may limit a package to files with certain hashes.
	Requirements []Requirement

	// These are called from any goroutine. Refuse is told why the installer was
	// denied something that it will not get by trying again.
	Observe  func(gate.Decision)
	Progress func(message string)
	Refuse   func(error)

	downloaded atomic.Int64
	mu         sync.Mutex
	files      []*url.URL
	trouble    error
}

// A Refusal is a failure that the operator's settings caused.
type Refusal struct{ error }

// Trouble returns the last failure to fetch something, which pip does not explain.
func (m *Mirror) Trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.trouble
}

// Serve answers one request that an installer made to its proxy.
func (m *Mirror) Serve(ctx context.Context, conn io.ReadWriter) {
	req, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, 64<<10)))
	if err != nil {
		return
	}
	switch kind, rest, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/"), "/"); {
	case req.URL.Host != mirrorHost:
		err = m.stray(req.URL)
	case kind == "simple":
		err = m.page(ctx, conn, strings.TrimSuffix(rest, "/"))
	default:
		err = m.file(ctx, conn, kind, rest)
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	status := http.StatusServiceUnavailable // pip tries again
	if answer, ok := errors.AsType[statusError](err); ok && answer.status < 500 {
		status = http.StatusNotFound
	} else if _, ok := errors.AsType[Refusal](err); ok {
		status = http.StatusForbidden
	}
	m.mu.Lock()
	m.trouble = err
	m.mu.Unlock()
	respond(conn, status, "text/plain", 0)
}

// stray refuses a request for another host. A build may do without it, so the installer goes on.
func (m *Mirror) stray(u *url.URL) error {
	target := "an invalid host"
	if u.Scheme == "" {
		u.Scheme = "https" // CONNECT
	}
	if to, err := gate.Endpoint(u); err == nil {
		target = to.String()
	}
	const reason = "the installer can reach only the package index and the files that it lists"
	m.Observe(gate.Decision{Target: target, Reason: reason})
	return Refusal{fmt.Errorf("network access to %s denied: %s", target, reason)}
}

func (m *Mirror) refuse(format string, args ...any) error {
	err := Refusal{fmt.Errorf(format, args...)}
	m.Refuse(err)
	return err
}

func respond(conn io.Writer, status int, contentType string, length int64) {
	head := fmt.Sprintf("HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: %s\r\n", status, http.StatusText(status), contentType)
	if length >= 0 {
		head += fmt.Sprintf("Content-Length: %d\r\n", length)
	}
	_, _ = io.WriteString(conn, head+"\r\n")
}

func (m *Mirror) page(ctx context.Context, conn io.Writer, project string) error {
	name, err := ParseName(project)
	if err != nil {
		return statusError{err, http.StatusNotFound}
	}
	if len(m.Allow) > 0 && !slices.Contains(m.Allow, name) {
		return m.refuse("they need %s, which is not among the allowed packages; the operator can add --allow-package %[1]s", name)
	}
	resp, err := m.get(ctx, m.Index.url.JoinPath(name, "/"), "application/vnd.pypi.simple.v1+html, text/html", "package "+name)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	page, err := m.rewrite(resp, name)
	if err == nil {
		respond(conn, http.StatusOK, "text/html; charset=utf-8", int64(len(page)))
		_, _ = conn.Write(page)
	}
	return err
}

func (m *Mirror) file(ctx context.Context, conn io.Writer, number, name string) error {
	u := m.listed(number)
	if u == nil {
		return statusError{errors.New("the installer asked for a file that the index does not list"), http.StatusNotFound}
	}
	listedName := path.Base(u.Path)
	metadata := name == listedName+".metadata"
	if metadata {
		u.Path, u.RawPath = u.Path+".metadata", u.EscapedPath()+".metadata"
	}
	resp, err := m.get(ctx, u, "*/*", fmt.Sprintf("file %.100s", listedName))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if !metadata {
		size := ""
		if resp.ContentLength > 0 {
			size = " (" + units.HumanSize(float64(resp.ContentLength)) + ")"
		}
		m.Progress(fmt.Sprintf("downloading %.100s%s", listedName, size))
	}
	respond(conn, http.StatusOK, "application/octet-stream", resp.ContentLength)
	// pip finds out by itself if the file is cut short.
	for err == nil {
		var n int64
		if n, err = io.CopyN(conn, resp.Body, 4<<20); m.downloaded.Add(n) > maxDownload {
			err = m.refuse("the downloads are over the limit of 8 GiB; put such packages in the image")
		}
	}
	return nil
}

type statusError struct {
	error
	status int
}

// get follows redirects. Its errors name hosts, and never a URL or the server's words.
func (m *Mirror) get(ctx context.Context, u *url.URL, accept, what string) (*http.Response, error) {
	for range 10 {
		req := (&http.Request{Method: http.MethodGet, URL: u, Header: http.Header{"Accept": {accept}, "User-Agent": {"glovebox"}}}).WithContext(ctx)
		if accept != "*/*" {
			req.Header.Set("Accept-Encoding", "gzip")
		}
		m.Index.authorize(req)
		resp, err := m.Gate.RoundTrip(req, m.Observe)
		if failure, ok := errors.AsType[*gate.Error](err); ok && failure.Code == gate.Denied {
			return nil, m.refuse("cannot fetch %s: %w", what, failure)
		} else if ok {
			return nil, fmt.Errorf("cannot fetch %s: %w; check --package-index and the network", what, failure)
		} else if err != nil {
			return nil, fmt.Errorf("cannot fetch %s: %.100s gave no valid answer; check --package-index and the network", what, u.Host)
		}
		if resp.StatusCode == http.StatusOK {
			return resp, nil
		}
		resp.Body.Close()
		next, err := resp.Location()
		if resp.StatusCode/100 != 3 || err != nil {
			return nil, statusError{explainStatus(resp.StatusCode, u.Host, what), resp.StatusCode}
		}
		u = next
	}
	return nil, fmt.Errorf("cannot fetch %s: there are too many redirects", what)
}

func explainStatus(status int, host, what string) error {
	switch status {
	case http.StatusNotFound:
		return fmt.Errorf("%.100s has no %s; check the name, which may differ from the module's", host, what)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%.100s answered %d for %s; check the user:password@ in --package-index", host, status, what)
	}
	return fmt.Errorf("%.100s answered %d for %s", host, status, what)
}
