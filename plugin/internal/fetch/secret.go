package fetch

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Secret is a credential that is bound to hosts, and masked wherever it shows.
type Secret struct {
	Value string
	Hosts []policy.Rule
	// The request gets the header "Header: Prefix+Value".
	Header, Prefix string
	// Programs has it added to programs' requests for http://HOST too, which are sent on over HTTPS.
	Programs bool
	// Allow, unless it is empty, lists the only requests that may carry it, such as "GET /v1/models/*".
	Allow []string
}

func (s Secret) isBoundTo(to policy.Endpoint) bool {
	return slices.ContainsFunc(s.Hosts, func(rule policy.Rule) bool { return rule.Matches(to) })
}

// addSecret adds a secret to the header of a request, if it may go with that request.
func (c *Client) addSecret(name, method string, to target, header http.Header, observe observer) error {
	secret := c.secrets[name]
	value := strings.TrimSpace(secret.Value)
	var reason string
	switch {
	case !secret.isBoundTo(to.endpoint):
		reason = fmt.Sprintf("the secret %q is bound to %v; add %s to its hosts", name, secret.Hosts, to.endpoint)
	case to.url.Scheme != "https" && !to.endpoint.Loopback():
		reason = fmt.Sprintf("the secret %q is not sent over plain HTTP; use https://", name)
	case !secret.allows(method, to.url):
		reason = c.whyNotAllowed(name, method, to.url)
	case value == "":
		return fail(gate.Invalid,
			"the secret %q has no value; the operator must set its variable or fill its file", name)
	case !httpguts.ValidHeaderFieldName(secret.Header) || !httpguts.ValidHeaderFieldValue(secret.Prefix+value):
		return fail(gate.Invalid,
			"the secret %q does not make a valid header; it needs a header name and a value on one line", name)
	default:
		if len(secret.Allow) > 0 {
			dropOverrides(header)
		}
		header.Set(secret.Header, secret.Prefix+value)
		return nil
	}
	observe(gate.Decision{Target: to.endpoint.String(), Reason: reason})
	return fail(gate.Denied, "network access to %s denied: %s", to.endpoint, reason)
}

// checkEncrypted refuses plain HTTP to a host that programs are taught to ask for with http://, since a model that
// has seen that would send its data in clear text.
func (c *Client) checkEncrypted(to target, observe observer) error {
	secure := to.endpoint
	if secure.Port() == 80 {
		secure, _ = policy.ParseEndpoint(secure.Host(), "443")
	}
	if to.url.Scheme == "https" || secure.Loopback() || !c.ForPrograms().Serve(secure) {
		return nil
	}
	const reason = "a secret is bound to it, so it is not reached in clear text; use https://"
	observe(gate.Decision{Target: to.endpoint.String(), Reason: reason})
	return fail(gate.Denied, "network access to %s denied: %s", to.endpoint, reason)
}

func (c *Client) whyNotAllowed(name, method string, asked *url.URL) string {
	request := c.Mask(method + " " + asked.EscapedPath())
	if _, clean := splitPath(asked.EscapedPath()); !clean || overridesMethod(asked) {
		return fmt.Sprintf("the secret %q is not sent with %.200q, which a server could take for another request; "+
			"use a plain path that its allow lists", name, request)
	}
	return fmt.Sprintf("the secret %q is only for %.300s; add %.200q to its allow",
		name, strings.Join(c.secrets[name].Allow, ", "), request)
}

// ForPrograms returns the secrets that programs can use, for their gate.
func (c *Client) ForPrograms() gate.Secrets { return programSecrets{c} }

type programSecrets struct{ *Client }

// boundTo returns the names of those that are for a destination.
func (p programSecrets) boundTo(to policy.Endpoint) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.secrets)), func(name string) bool {
		return !p.secrets[name].Programs || !p.secrets[name].isBoundTo(to)
	})
}

func (p programSecrets) Serve(to policy.Endpoint) bool { return len(p.boundTo(to)) > 0 }

func (p programSecrets) Send(
	req *http.Request, to policy.Endpoint, send gate.Sender, observe observer,
) (*http.Response, error) {
	names := p.boundTo(to)
	chosen := slices.IndexFunc(names, func(name string) bool { return p.secrets[name].allows(req.Method, req.URL) })
	req.URL.Scheme = "https"
	err := p.addSecret(names[max(chosen, 0)], req.Method, target{url: req.URL, endpoint: to}, req.Header, observe)
	if err != nil {
		return nil, err
	}
	// An echo of the secret could be fetched in slices too short to be masked.
	req.Header.Del("Range")
	req.Header.Del("Request-Range")
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := send(req)
	if err == nil {
		err = p.maskResponse(req, resp, to)
	}
	if err == nil {
		return resp, nil
	}
	return nil, fail(codeOf(err), "%s", p.Mask(err.Error()))
}

// maskResponse takes every secret out of a response, whose body still streams. It closes the body if it fails.
func (p programSecrets) maskResponse(req *http.Request, resp *http.Response, from policy.Endpoint) error {
	header := http.Header{}
	for name, values := range resp.Header {
		for _, value := range values {
			if p.Mask(name) == name {
				header.Add(name, p.Mask(value))
			}
		}
	}
	// The program would follow an https:// redirect without the secret.
	if next, err := url.Parse(header.Get("Location")); err == nil && next.Scheme == "https" {
		if to, _ := gate.Endpoint(next); to == from {
			next.Scheme, next.Host = "http", strings.TrimSuffix(next.Host, ":443")
			header.Set("Location", next.String())
		}
	}
	raw, codings := resp.Body, resp.Header.Values("Content-Encoding")
	resp.Header, resp.Status = header, p.Mask(resp.Status)
	isEmpty := resp.StatusCode < 200 || resp.StatusCode == http.StatusNoContent ||
		resp.StatusCode == http.StatusNotModified
	if isEmpty || req.Method == http.MethodHead {
		resp.Body = http.NoBody
		return raw.Close()
	}
	body, err := decompress(req.Context(), raw, codings, true)
	if err != nil {
		raw.Close()
		return err
	}
	header.Del("Content-Length")
	header.Del("Content-Encoding")
	reader, writer := io.Pipe()
	resp.Body, resp.TransferEncoding = reader, []string{"chunked"}
	go func() {
		defer raw.Close()
		masked := &maskWriter{masker: p.masker(), to: writer}
		_, err := io.Copy(masked, body)
		if err == nil {
			err = masked.end()
		}
		writer.CloseWithError(err)
	}()
	return nil
}
