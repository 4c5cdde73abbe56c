// Package engine finds Docker or Podman and connects to it, for the docker backend and for package images.
package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	oldestAPI = "1.41"
	// Socket activation starts an engine on the first request.
	pingTimeout = 15 * time.Second
)

// A Client talks to one engine. It is safe for concurrent use.
type Client struct {
	// API is Docker's client, set to the newest version that the engine speaks too.
	API *client.Client
	// URL is what the engine's URLs start with.
	URL string
	// PodmanVersion is empty unless Podman is what answers.
	PodmanVersion string

	endpoint endpoint
}

// Connect reaches the engine at host. If host is empty it takes the one that
// the Docker CLI would use, or else the first well-known socket that answers.
// An engine that the user chose is never replaced by another.
func Connect(ctx context.Context, host string) (*Client, error) {
	e, err := chosen(host)
	if err != nil {
		return nil, err
	}
	if e == nil {
		return connectAny(ctx, wellKnown())
	}
	return connect(ctx, *e)
}

// Reconnect returns a new Client for the same engine, which may have been
// restarted or upgraded.
func (c *Client) Reconnect(ctx context.Context) (*Client, error) {
	c.Close()
	return connect(ctx, c.endpoint)
}

// Close drops idle connections. Containers and their streams are unaffected.
func (c *Client) Close() { _ = c.API.Close() }

// Host returns the engine's address.
func (c *Client) Host() string { return c.endpoint.host }

func connect(ctx context.Context, e endpoint) (*Client, error) {
	c, err := dial(ctx, e)
	if err != nil {
		return nil, fmt.Errorf("cannot use the container engine at %s, chosen by %s: %w; "+
			"start it, or choose another", e.host, e.origin, inert.Error(err))
	}
	return c, nil
}

func connectAny(ctx context.Context, hosts []string) (*Client, error) {
	var absent, failed []string
	for _, host := range hosts {
		if path, ok := strings.CutPrefix(host, "unix://"); ok && !exists(path) {
			absent = append(absent, path)
			continue
		}
		c, err := dial(ctx, endpoint{host: host, origin: "default"})
		if err == nil {
			return c, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failed = append(failed, fmt.Sprintf("%s: %v", host, inert.Error(err)))
	}
	if len(absent) > 0 {
		failed = append(failed, "no socket at "+strings.Join(absent, ", "))
	}
	return nil, fmt.Errorf("no container engine answers; start Docker, or Podman's socket "+
		"(`systemctl --user start podman.socket`), or set DOCKER_HOST (%s)", strings.Join(failed, "; "))
}

func dial(ctx context.Context, e endpoint) (*Client, error) {
	c, err := newClient(e)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	// The client's own Ping hides the header that tells Podman apart.
	header, err := c.Call(ctx, http.MethodGet, "/_ping", nil, nil)
	version := header.Get("Api-Version")
	switch {
	case errors.Is(err, fs.ErrPermission):
		err = errors.New("permission denied (join the group that owns the socket, or use a rootless engine)")
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("there is no such socket")
	case errors.Is(err, syscall.ECONNREFUSED):
		err = errors.New("nothing is listening")
	case err != nil:
	case version == "":
		err = errors.New("what answers is not a container engine")
	case versions.LessThan(version, oldestAPI):
		err = fmt.Errorf("it speaks API %s, and glovebox needs %s (Docker 20.10, Podman 4) or later",
			version, oldestAPI)
	case header.Get("Ostype") == "windows":
		err = errors.New("it runs Windows containers (switch it to Linux containers)")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.API.NegotiateAPIVersionPing(types.Ping{APIVersion: version})
	c.PodmanVersion = header.Get("Libpod-Api-Version")
	return c, nil
}

func newClient(e endpoint) (*Client, error) {
	c := &Client{endpoint: e, URL: "http://" + client.DummyHost}
	transport := &http.Transport{MaxIdleConnsPerHost: 8, IdleConnTimeout: 30 * time.Second}
	options := []client.Opt{
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithAPIVersionNegotiation(),
	}
	switch scheme, _, _ := strings.Cut(e.host, "://"); scheme {
	case "unix", "npipe":
		options = append(options, client.WithHost(e.host))
	case "tcp":
		u, err := url.Parse(e.host)
		if err != nil {
			return nil, err
		}
		web, port := "http://", "2375"
		if e.tls != nil {
			web, port = "https://", "2376"
			if transport.TLSClientConfig, err = tlsconfig.Client(*e.tls); err != nil {
				return nil, err
			}
		}
		if u.Port() == "" {
			u.Host = net.JoinHostPort(u.Hostname(), port)
		}
		c.URL = web + u.Host + strings.TrimSuffix(u.Path, "/")
		options = append(options, client.WithHost(u.String()))
	case "ssh":
		helper, err := connhelper.GetConnectionHelper(e.host)
		if err != nil {
			return nil, err
		}
		options = append(options, client.WithHost(c.URL), client.WithDialContext(helper.Dialer))
	default:
		return nil, errors.New("an address must start with unix://, npipe://, tcp:// or ssh://")
	}
	var err error
	c.API, err = client.NewClientWithOpts(options...)
	transport.Proxy = nil // attaching cannot use a proxy, so nothing does
	return c, err
}

// Call makes a request for which API has no method. in and out are its bodies, as JSON, and may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) (http.Header, error) {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.API.HTTPClient().Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // without the made-up URL
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	switch {
	case err != nil:
	case resp.StatusCode >= 300:
		failure := struct{ Message string }{resp.Status}
		_ = json.Unmarshal(data, &failure)
		err = errors.New(failure.Message)
	case out != nil:
		err = json.Unmarshal(data, out)
	}
	return resp.Header, err
}
