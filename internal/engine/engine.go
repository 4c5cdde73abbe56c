// Package engine finds Docker or Podman and connects to it, for the docker backend and for package images.
//
// It uses Docker's types but not its client, whose imports would add a millisecond to every start of glovebox.
package engine

import (
	"cmp"
	"context"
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
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/go-connections/sockets"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	oldestAPI, newestAPI = "1.41", "1.51"
	// Socket activation starts an engine on the first request.
	pingTimeout = 15 * time.Second
)

// A Client talks to one engine. It is safe for concurrent use.
type Client struct {
	// APIVersion is the newest version of Docker's API that both we and the engine speak.
	APIVersion string
	// PodmanVersion is empty unless Podman is what answers.
	PodmanVersion string

	endpoint  endpoint
	baseURL   string
	transport *http.Transport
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
func (c *Client) Close() { c.transport.CloseIdleConnections() }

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
	var header http.Header
	resp, err := c.Send(ctx, http.MethodGet, "/_ping", nil, nil)
	if err == nil {
		header = resp.Header
		_, err = io.Copy(io.Discard, io.LimitReader(resp.Body, maxResponse)) // This frees the connection for reuse.
		resp.Body.Close()
	}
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
	c.APIVersion, c.PodmanVersion = version, header.Get("Libpod-Api-Version")
	if versions.GreaterThan(version, newestAPI) {
		c.APIVersion = newestAPI
	}
	return c, nil
}

func newClient(e endpoint) (*Client, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: 8, IdleConnTimeout: 30 * time.Second}
	// An engine behind a socket or ssh ignores the host's name.
	c := &Client{endpoint: e, baseURL: "http://engine.localhost", transport: transport}
	switch scheme, address, _ := strings.Cut(e.host, "://"); scheme {
	case "unix", "npipe":
		return c, sockets.ConfigureTransport(transport, scheme, address)
	case "tcp":
		u, err := url.Parse(e.host)
		if err != nil {
			return nil, err
		}
		web, port := "http://", "2375"
		if e.tls != nil {
			web, port = "https://", "2376"
			transport.TLSClientConfig, err = tlsconfig.Client(*e.tls)
		}
		c.baseURL = web + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)) + strings.TrimSuffix(u.Path, "/")
		return c, err
	case "ssh":
		helper, err := connhelper.GetConnectionHelper(e.host)
		if err != nil {
			return nil, err
		}
		transport.DialContext = helper.Dialer
		return c, nil
	}
	return nil, errors.New("an address must start with unix://, npipe://, tcp:// or ssh://")
}
