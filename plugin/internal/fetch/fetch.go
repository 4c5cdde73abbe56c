// Package fetch is the http_request tool: it validates a call, sends it through
// the gate, and turns the response into a result with every secret masked.
// It lends its secrets to the requests of programs too.
package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

const (
	maxURL       = 64 << 10
	maxRead      = 64 << 20
	maxSave      = 1 << 30
	maxRedirects = 10
)

// A File receives a saved body. Exactly one of Commit and Abort is called.
type File interface {
	io.Writer
	Commit() (path, operation string, err error)
	Abort()
}

// Options holds what varies with the caller.
type Options struct {
	// Create opens the file that saveTo names, before anything is sent. Its
	// error wraps fs.ErrPermission if policy refuses. Nil refuses every saveTo.
	Create func(path string) (File, error)
	// Observe, if not nil, hears each network decision.
	Observe func(gate.Decision)
}

// A Client makes requests through one gate. It is safe for concurrent use.
type Client struct {
	gate    *gate.Gate
	secrets map[string]Secret
	masker  func() *masker
	// The most that is read into a result, and into a file.
	readLimit, saveLimit int64
}

// New returns a Client. It does no I/O.
func New(g *gate.Gate, secrets map[string]Secret) *Client {
	return &Client{
		gate: g, secrets: secrets, readLimit: maxRead, saveLimit: maxSave,
		masker: sync.OnceValue(func() *masker { return newMasker(secrets) }),
	}
}

// Mask replaces each secret in text with [secret:NAME].
func (c *Client) Mask(text string) string {
	masked, _ := c.masker().mask(nil, []byte(text), true)
	return string(masked)
}

// Do runs one call, unless faults has any or its arguments add to them. Every failure is a Result.
func (c *Client) Do(ctx context.Context, args Args, faults *arguments.Faults, options Options) *Result {
	response, err := c.do(ctx, args, faults, options)
	if err == nil {
		return &Result{OK: true, Response: response}
	}
	message := oneLine(c.maskValid(err.Error()), maxMessage)
	result := &Result{Error: &Failure{Stage: "request", Code: string(codeOf(err)), Message: message}}
	if response != nil {
		result.Partial = &Partial{Status: response.Status, Headers: response.Headers, Text: response.body()}
	}
	return result
}

// An observer hears each network decision.
type observer = func(gate.Decision)

// The codes that the gate does not give.
const (
	codeTimeout gate.Code = "timeout"
	codeRead    gate.Code = "read"
)

func fail(code gate.Code, format string, args ...any) error {
	return &gate.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// codeOf takes an error that has no code for a failure to connect.
func codeOf(err error) gate.Code {
	if known, ok := errors.AsType[*gate.Error](err); ok {
		return known.Code
	}
	return gate.Connect
}

// maskValid masks text from outside, and makes it valid UTF-8.
func (c *Client) maskValid(text string) string { return strings.ToValidUTF8(c.Mask(text), "\uFFFD") }

func (c *Client) do(ctx context.Context, args Args, faults *arguments.Faults, options Options) (*Response, error) {
	req := c.parse(args, faults)
	if err := faults.Err(); err != nil {
		return nil, fail(gate.Invalid, "%v", err)
	}
	observe := func(d gate.Decision) {
		if options.Observe != nil {
			options.Observe(gate.Decision{Target: c.Mask(d.Target), Allowed: d.Allowed, Reason: c.Mask(d.Reason)})
		}
	}
	if req.secret != "" {
		if err := c.addSecret(req.secret, req.method, req.target, req.header, observe); err != nil {
			return nil, err
		}
		ctx = gate.WithRuns(ctx, nil) // A run that took the port of the secret's host would be sent the secret.
	}
	if req.saveTo == "" {
		return c.exchange(ctx, req, nil, observe)
	}
	if options.Create == nil {
		return nil, fail(gate.Denied, "saveTo: there is no workspace to save in")
	}
	file, err := options.Create(req.saveTo)
	if err != nil {
		return nil, saveFailure(gate.Invalid, err)
	}
	response, err := c.exchange(ctx, req, file, observe)
	if err != nil {
		file.Abort()
		return response, err
	}
	response.Saved = new(Saved)
	if response.Saved.Path, response.Saved.Operation, err = file.Commit(); err != nil {
		return nil, saveFailure(codeRead, err)
	}
	return response, nil
}

func saveFailure(code gate.Code, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		code = gate.Denied
	}
	return fail(code, "saveTo: %v", err)
}

// exchange sends the call and reads its response, within its timeout. Beside an error it returns as much of
// a response as had come.
func (c *Client) exchange(ctx context.Context, req *request, file File, observe observer) (*Response, error) {
	started := time.Now()
	timed, cancel := context.WithTimeout(ctx, req.timeout)
	defer cancel()
	response, err := c.follow(timed, req, file, observe)
	switch {
	case err == nil:
		response.DurationMs = time.Since(started).Milliseconds()
		return response, nil
	case ctx.Err() != nil:
		return response, fail(codeTimeout, "the request was cancelled before it finished")
	case time.Since(started) >= req.timeout: // A dial can notice before the context does.
		return response, fail(codeTimeout,
			"the request timed out after %dms; raise timeoutMs to wait longer", req.timeout.Milliseconds())
	}
	return response, err
}

// follow sends the call, and each redirect if it asks for that.
func (c *Client) follow(ctx context.Context, req *request, file File, observe observer) (*Response, error) {
	for hops := 0; ; hops++ {
		resp, err := c.send(ctx, req, observe)
		if err != nil && hops > 0 {
			err = fmt.Errorf("after a redirect: %w", err)
		}
		if err != nil {
			return nil, err
		}
		location := resp.Header.Get("Location")
		if !req.follow || location == "" || !slices.Contains([]int{301, 302, 303, 307, 308}, resp.StatusCode) {
			defer resp.Body.Close()
			response := c.describe(resp)
			if hops > 0 {
				response.finalURL = c.maskValid(req.target.url.String())
			}
			return response, c.readBody(ctx, req, resp, file, response)
		}
		resp.Body.Close()
		if hops == maxRedirects {
			return nil, fail(codeRead, "stopped after %d redirects", maxRedirects)
		}
		c.keepCookies(req, resp)
		if err := c.redirect(req, resp.StatusCode, location); err != nil {
			return nil, err
		}
		// While the secret goes along, each request must be one that it is for.
		if req.secret != "" && req.header.Get(c.secrets[req.secret].Header) != "" {
			if err := c.addSecret(req.secret, req.method, req.target, req.header, observe); err != nil {
				return nil, fmt.Errorf("after a redirect: %w", err)
			}
		}
	}
}

func (c *Client) send(ctx context.Context, req *request, observe observer) (*http.Response, error) {
	outgoing, err := http.NewRequestWithContext(ctx, req.method, "", bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	if err := c.checkEncrypted(req.target, observe); err != nil {
		return nil, err
	}
	outgoing.URL, outgoing.Header = req.target.url, req.header
	if req.jar != nil {
		addCookies(outgoing, req.jar)
	}
	resp, err := c.gate.RoundTrip(outgoing, observe)
	if _, known := errors.AsType[*gate.Error](err); err != nil && !known {
		err = fail(codeRead, "%s sent no valid response: %v", req.target.endpoint, err)
	}
	return resp, err
}

// harmlessHeaders hold no credential, so they may follow a redirect to another origin.
var harmlessHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Range", "User-Agent"}

// redirect turns the request into the one that a redirect asks for.
func (c *Client) redirect(req *request, status int, location string) error {
	next, err := parseTarget(req.target.parsed, location)
	if err != nil {
		return fail(gate.Denied, "the redirect to %q was not followed: %v", location, err)
	}
	becomesGet := status == http.StatusSeeOther && req.method != http.MethodHead ||
		status <= http.StatusFound && req.method == http.MethodPost
	if becomesGet {
		req.method, req.body = http.MethodGet, nil
		for _, name := range []string{"Content-Type", "Content-Encoding", "Content-Language", "Content-Location"} {
			req.header.Del(name)
		}
	}
	if !next.sameOrigin(req.target) {
		if c.Mask(location) != location {
			return fail(gate.Denied, "the redirect to %s was not followed: its URL holds a secret", next.endpoint)
		}
		// Any header may be a credential, so only the harmless ones go on.
		if req.secret != "" {
			req.header.Del(c.secrets[req.secret].Header)
		}
		for name := range req.header {
			if !slices.Contains(harmlessHeaders, name) {
				delete(req.header, name)
			}
		}
	}
	req.target = next
	return nil
}
