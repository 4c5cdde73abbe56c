package images

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// useProxies gives the test a Docker config, and an environment with no proxy but http.
func useProxies(t *testing.T, config, http string) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
	for _, name := range []string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToUpper(name), "")
	}
	t.Setenv("HTTP_PROXY", http)
}

func TestBuildFrom(t *testing.T) {
	useProxies(t, `{"proxies": {"default": {"httpProxy": "http://proxy.invalid:3128"}}}`, "")
	for _, variable := range []string{"DOCKER", "PODMAN"} {
		t.Run(strings.ToLower(variable), func(t *testing.T) {
			client, err := engine.Connect(t.Context(), testenv.Need(t, variable))
			must(t, err)
			defer client.Close()
			name := "localhost/glovebox-test-" + strings.ToLower(rand.Text())
			tags := []string{name + ":1", name + ":2"}
			var progress strings.Builder
			options := BuildOptions{Base: testenv.Need(t, "BASE"), HostNetwork: true, Progress: &progress}

			// Without its build argument, this names a base that nothing can pull.
			const from = "ARG BASE=Invalid\nFROM ${BASE}\n"
			dockerfile, err := withMirror(from+"RUN cat /etc/apt/sources.list; echo via $http_proxy "+name+
				"\nENV MADE=yes\n", "http://mirror.invalid/debian/")
			must(t, err)
			must(t, buildFrom(t.Context(), client, dockerfile, tags, options))
			for _, want := range []string{"via http://proxy.invalid:3128", "deb http://mirror.invalid/debian trixie"} {
				if !strings.Contains(progress.String(), want) {
					t.Errorf("the progress lacks %q: %s", want, &progress)
				}
			}
			for _, tag := range tags {
				built, err := client.Image(t.Context(), tag)
				if !slices.Contains(built.Env, "MADE=yes") || strings.Contains(strings.Join(built.Env, ""), "proxy") {
					t.Errorf("%s: %+v, %v", tag, built, err)
				}
				must(t, client.Call(t.Context(), "DELETE", "/images/"+tag, nil, nil))
			}

			options.Progress = nil
			err = buildFrom(t.Context(), client, from+"RUN echo because $((6 * 7)); exit 3\n", tags, options)
			if err == nil || !strings.Contains(err.Error(), "because 42") {
				t.Errorf("a failed step: %v", err)
			}
		})
	}
}

func TestProxyArguments(t *testing.T) {
	const config = "\uFEFF" + `{"proxies": {"default": {"httpProxy": "any"}, "unix:///own": {"httpProxy": "own"}}}`
	for _, c := range []struct {
		config, env, host string
		hostNetwork       bool
		want              string
	}{
		{config: config + "\r\n", env: "env", want: "any"},
		{config: config, host: "unix:///own", want: "own"},
		{env: "http://proxy.invalid:3128", want: "http://proxy.invalid:3128"},
		{env: "127.0.0.1:7890"},
		{env: "http://localhost:7890"},
		{env: "127.0.0.1:7890", hostNetwork: true, want: "127.0.0.1:7890"},
		{},
	} {
		useProxies(t, c.config, c.env)
		arguments, err := proxyArguments(c.host, c.hostNetwork)
		must(t, err)
		got, want := map[string]string{}, map[string]string{}
		for name, value := range arguments {
			got[name] = *value
		}
		if c.want != "" {
			want["http_proxy"], want["HTTP_PROXY"] = c.want, c.want
		}
		if !maps.Equal(got, want) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestMirror(t *testing.T) {
	const mirror = "https://mirror.invalid:8443/a_b/debian"
	if got, err := withMirror(glovebox.Dockerfile(), mirror); err != nil || !strings.Contains(got, mirror) {
		t.Errorf("the recipe does not take the mirror: %v", err)
	}
	for _, bad := range []string{
		"mirror.invalid", "http://a#b", "http://a'b", "http://a\n", "http://me:pw@a", "http://$A",
	} {
		if _, err := withMirror(glovebox.Dockerfile(), bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
