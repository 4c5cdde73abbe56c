package packages

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

const (
	// mirrorHost is the only host that an installer knows. It is never looked up.
	mirrorHost  = "index.invalid"
	maxDownload = 8 << 30
	// pageTimeout is shorter than pip's own timeout, after which it would take the package for missing.
	pageTimeout = 80 * time.Second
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
	// Hashes limits some packages to certain files.
	Hashes map[string][]string

	// These are called from any goroutine.
	Observe  func(gate.Decision)
	Progress func(message string)
	// Refuse must end the installation, with this error as its cause. pip takes a page that it cannot get for a
	// package that does not exist, and would settle for an older version of whatever needs it.
	Refuse func(error)

	downloaded atomic.Int64
	mu         sync.Mutex
	files      []listedFile
	lastError  error
}

// A Refusal is a failure that the operator's settings caused.
type Refusal struct{ error }

// LastError returns the last failure to fetch something, which pip does not explain.
func (m *Mirror) LastError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastError
}

// A missingError says that the index does not have something. Unlike after any other failure, pip may go on.
type missingError struct{ error }

// Serve answers one request that an installer made to its proxy.
func (m *Mirror) Serve(ctx context.Context, conn io.ReadWriter) {
	req, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, 64<<10)))
	if err != nil {
		return
	}
	if req.URL.Host != mirrorHost {
		m.deny(conn, http.StatusForbidden, m.denyOtherHost(req.URL))
		return
	}
	if kind, rest, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/"), "/"); kind == "simple" {
		err = m.servePage(ctx, conn, strings.TrimSuffix(rest, "/"))
	} else {
		err = m.serveFile(ctx, conn, kind, rest)
	}
	if _, missing := errors.AsType[missingError](err); missing {
		m.deny(conn, http.StatusNotFound, err)
	} else if err != nil && ctx.Err() == nil {
		m.Refuse(err)
		m.deny(conn, http.StatusForbidden, err)
	}
}

func (m *Mirror) deny(conn io.Writer, status int, cause error) {
	m.mu.Lock()
	m.lastError = cause
	m.mu.Unlock()
	respond(conn, status, "text/plain", 0)
}

// denyOtherHost refuses a request for another host. A build may do without it, so the installer goes on.
func (m *Mirror) denyOtherHost(u *url.URL) error {
	target := "an invalid host"
	if u.Scheme == "" {
		u.Scheme = "https" // CONNECT
	}
	if to, err := gate.Endpoint(u); err == nil {
		target = to.String()
	}
	const reason = "the installer can reach only the package index and the files that it lists"
	m.Observe(gate.Decision{Target: target, Reason: reason})
	return refuse("network access to %s denied: %s", target, reason)
}

func refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// respond writes a response's head. A negative length means that the body ends when the connection does.
func respond(conn io.Writer, status int, contentType string, length int64) {
	head, _ := httputil.DumpResponse(&http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: status, Header: http.Header{"Content-Type": {contentType}},
		ContentLength: length, Close: true,
	}, false)
	_, _ = conn.Write(head)
}

func (m *Mirror) servePage(ctx context.Context, conn io.Writer, project string) error {
	name, err := ParseName(project)
	if err != nil {
		return missingError{err}
	}
	if len(m.Allow) > 0 && !slices.Contains(m.Allow, name) {
		return refuse("they need %s, which is not among the allowed packages; "+
			"the operator can add --allow-package %[1]s", name)
	}
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	var page []byte
	err = retry(ctx, func() error {
		resp, err := m.get(ctx, m.Index.url.JoinPath(name, "/"), pageHeader(), "package "+name)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		page, err = m.rewrite(resp, name)
		return err
	})
	if err != nil {
		return err
	}
	respond(conn, http.StatusOK, "text/html; charset=utf-8", int64(len(page)))
	_, _ = conn.Write(page)
	return nil
}

func (m *Mirror) serveFile(ctx context.Context, conn io.Writer, number, requestedName string) error {
	file, ok := m.listed(number)
	if !ok {
		return missingError{errors.New("the installer asked for a file that the index does not list")}
	}
	name := path.Base(file.url.Path)
	metadata := requestedName == name+".metadata"
	if metadata {
		file.url.Path, file.url.RawPath = file.url.Path+".metadata", file.url.EscapedPath()+".metadata"
		file.hashes = nil
	}
	d := download{Mirror: m, listedFile: file, name: inert.LineOf(name, 100), quiet: metadata, installer: conn}
	return d.run(ctx)
}
