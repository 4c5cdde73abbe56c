package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/glovebox-sh/glovebox"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

// BuildOptions adjusts [Build]. The zero value works.
type BuildOptions struct {
	// Host is the engine's address. Empty means the one that the Docker CLI uses.
	Host string
	// Base replaces debian:trixie-slim, for instance with a mirror's copy.
	Base string
	// Mirror is the URL of a Debian mirror, such as http://mirror.example/debian, to take packages
	// from in place of deb.debian.org's. Security updates come from that URL with "-security" added.
	Mirror string
	// HostNetwork gives the build the host's network, for engines whose
	// containers cannot reach Debian's mirrors.
	HostNetwork bool
	// Progress receives the build's log. It may be nil.
	Progress io.Writer
}

// Build makes the [Default] image in a container engine, from the copy of
// Dockerfile.python in this program. It also tags it "latest", for other
// Dockerfiles to build on.
//
// The build gets the proxies that the Docker config names, or else those of the environment.
func Build(ctx context.Context, options BuildOptions) error {
	dockerfile, err := withMirror(glovebox.Dockerfile(), options.Mirror)
	if err != nil {
		return err
	}
	client, err := engine.Connect(ctx, options.Host)
	if err != nil {
		return err
	}
	defer client.Close()
	return buildFrom(ctx, client, dockerfile, []string{Default(), defaultRepository + ":latest"}, options)
}

// buildFrom builds a Dockerfile that needs no other file.
func buildFrom(ctx context.Context, client *engine.Client, dockerfile string, tags []string, opts BuildOptions) error {
	arguments, err := proxyArguments(client.Host(), opts.HostNetwork)
	if err != nil {
		return err
	}
	if opts.Base != "" {
		// Left to the build, the pull would lack the user's credentials.
		if _, err = client.Image(ctx, opts.Base); errors.Is(err, engine.ErrNoImage) {
			err = pull(ctx, client, opts.Base, opts.Progress)
		}
		if err != nil {
			return err
		}
		arguments["BASE"] = &opts.Base
	}
	var log tail.Buffer
	if opts.Progress == nil {
		opts.Progress = &log
	}
	// Version 1 is the classic builder, which needs no BuildKit session.
	query := url.Values{"t": tags, "buildargs": {string(plainjson.Must(arguments))}, "forcerm": {"1"}, "version": {"1"}}
	if opts.HostNetwork {
		query.Set("networkmode", "host")
	}
	header := http.Header{"Content-Type": {"application/x-tar"}}
	if err = post(ctx, client, "/build?"+query.Encode(), header, archiveOf(dockerfile), opts.Progress); err == nil {
		return nil
	}
	// The engine's error names the step that failed; only the log says why.
	lines := strings.Split(log.String(), "\n")
	ending := strings.Join(lines[max(0, len(lines)-8):], " | ")
	if ending != "" {
		ending = "; its log ends: " + inert.LineOf(ending, 2000)
	}
	return fmt.Errorf("cannot build %s: %w%s", tags[0], inert.Error(err), ending)
}

// archiveOf returns a build's context. It is written to memory, which cannot fail.
func archiveOf(dockerfile string) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	_ = w.WriteHeader(&tar.Header{Name: "Dockerfile", Mode: 0o644, Size: int64(len(dockerfile))})
	_, _ = io.WriteString(w, dockerfile)
	_ = w.Close()
	return &archive
}

// proxyArguments returns the build arguments that name proxies. An engine gives
// them to every step, and keeps them out of the image and its history.
func proxyArguments(host string, hostNetwork bool) (map[string]*string, error) {
	config, err := engine.Config()
	if err != nil {
		return nil, fmt.Errorf("cannot tell which proxy to build with: %w; mend the file", err)
	}
	arguments := config.ParseProxyConfig(host, nil)
	if len(arguments) > 0 {
		return arguments, nil
	}
	for _, lower := range []string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"} {
		upper := strings.ToUpper(lower)
		value := cmp.Or(os.Getenv(lower), os.Getenv(upper))
		// A build with a network of its own has another loopback, and may do well without the proxy.
		if value != "" && (hostNetwork || lower == "no_proxy" || !onLoopback(value)) {
			arguments[lower], arguments[upper] = &value, &value
		}
	}
	return arguments, nil
}

func onLoopback(proxy string) bool {
	if !strings.Contains(proxy, "://") {
		proxy = "http://" + proxy
	}
	parsed, err := url.Parse(proxy)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	return address.IsLoopback() || parsed.Hostname() == "localhost"
}

// withMirror adds a first step to a Dockerfile, which points apt to the mirror.
func withMirror(dockerfile, mirror string) (string, error) {
	if mirror == "" {
		return dockerfile, nil
	}
	// None of these characters means anything to the Dockerfile's parser, the shell or sed.
	if plain, _ := regexp.MatchString(`^https?://[\w.:/~+-]{1,500}$`, mirror); !plain {
		return "", errors.New("the mirror must be a plain URL with no password, such as http://mirror.example/debian")
	}
	const from = "FROM ${BASE}\n"
	step := "RUN find /etc/apt -name '*.list' -o -name '*.sources' | " +
		"xargs -r sed -i -E 's#https?://deb.debian.org/debian#" + strings.TrimRight(mirror, "/") + "#'\n"
	return strings.Replace(dockerfile, from, from+step, 1), nil
}
