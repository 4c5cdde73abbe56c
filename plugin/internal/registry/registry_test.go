//go:build unix

package registry

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/policy"
)

func put(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

// newUser leaves the tools no settings but those in a new home folder, which it returns.
func newUser(t *testing.T) string {
	t.Helper()
	if own, _ := os.UserHomeDir(); os.Getenv("RUSTUP_HOME") == "" {
		t.Setenv("RUSTUP_HOME", filepath.Join(own, ".rustup"))
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"NPM_", "GO", "PIP_", "UV_", "CARGO_", "XDG_"} {
			if strings.HasPrefix(strings.ToUpper(name), prefix) {
				t.Setenv(name, "")
				_ = os.Unsetenv(name)
			}
		}
	}
	home := testenv.SharedDir(t)
	t.Setenv("HOME", home)
	t.Setenv("npm_config_globalconfig", home+"/none")
	return home
}

func TestEachToolIsAskedAndItsDownloadsAreFollowed(t *testing.T) {
	const second = "127.0.0.1:9"
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("a probe carried a credential")
		}
		switch r.URL.Path {
		case "/m/is-number":
			fmt.Fprintf(w, `{"versions":{"7.0.0":{"dist":{"tarball":"http://%s/a.tgz"}}}}`, second)
		case "/m/":
			fmt.Fprint(w, `<a href="own/">own</a>`)
		case "/m/own/":
			fmt.Fprintf(w, `<a href="http://%s/own.whl#sha256=0">own.whl</a>`, second)
		case "/m/config.json":
			fmt.Fprintf(w, `{"dl": "http://%s/dl"}`, r.Host)
		case "/m/golang.org/x/text/@v/v0.3.0.zip", "/dl/itoa/1.0.0/download":
			http.Redirect(w, r, "http://"+second+"/file", http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	}))
	defer mirror.Close()
	first := mirror.Listener.Addr().String()
	for _, c := range []struct{ name, tool, file, text string }{
		{"@npm", "npm", ".npmrc", "registry=%s\n//" + first + "/m/:_authToken=hunter2\n"},
		{"@go", "go", ".config/go/env", "GOPROXY=%s,direct\nGOSUMDB=off\n"},
		{"@pip", "pip3", ".config/pip/pip.conf", "[global]\nindex-url = %s\nextra-index-url =\n"},
		{"@cargo", "cargo", ".cargo/config.toml",
			"[source.crates-io]\nreplace-with = 'm'\n[registries.m]\nindex = 'sparse+%s'\ntoken = 'hunter2'\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			testenv.Tool(t, c.tool)
			home, workspace := newUser(t), testenv.SharedDir(t)
			put(t, filepath.Join(home, c.file), fmt.Sprintf(c.text, "http://me:hunter2@"+first+"/m/"))
			// Neither the project's settings nor its programs have a say.
			put(t, filepath.Join(workspace, c.file), fmt.Sprintf(c.text, "http://127.0.0.1:7/"))
			put(t, filepath.Join(workspace, "bin", c.tool), "#!/bin/sh\nexit 1\n")
			t.Setenv("PATH", workspace+"/bin:"+os.Getenv("PATH"))
			t.Setenv("XDG_CONFIG_HOME", workspace+"/.config")
			t.Setenv("CARGO_HOME", workspace+"/.cargo")
			t.Chdir(workspace)
			r := Resolver{StateDir: t.TempDir(), Writable: []string{workspace}}
			for range 2 {
				access, err := r.Resolve(t.Context(), c.name)
				given := fmt.Sprint(access.Env, access.CargoConfig)
				if err != nil || !slices.Equal(access.Hosts, []string{first, second}) ||
					!strings.Contains(given, "http://"+first+"/m/") || strings.Contains(given, "hunter2") {
					t.Fatalf("got %+v, %v", access, err)
				}
			}
			put(t, filepath.Join(home, c.file), fmt.Sprintf(c.text, "http://"+first+"/moved/"))
			if access, err := r.Resolve(t.Context(), c.name); !strings.Contains(fmt.Sprint(access), "/moved/") {
				t.Errorf("after an edit, got %+v, %v", access, err)
			}
		})
	}
}

func TestPublicRegistriesNeedNoTool(t *testing.T) {
	newUser(t)
	t.Setenv("PATH", "")
	for name, want := range map[string]string{
		"@npm": "registry.npmjs.org:443", "@go": "sum.golang.org:443", "@pip": "files.pythonhosted.org:443",
		"@cargo": "static.crates.io:443",
	} {
		access, err := Resolver{StateDir: t.TempDir()}.Resolve(t.Context(), name)
		if !slices.Contains(access.Hosts, want) || len(access.Rules()) != len(access.Hosts) {
			t.Errorf("%s: got %+v, %v", name, access, err)
		}
	}
}

func TestARegistryLeadsNoNearerThanItIs(t *testing.T) {
	var r Resolver
	r.Gate.Lookup = func(_ context.Context, host string) ([]netip.Addr, error) {
		addrs := map[string]string{
			"public": "8.8.8.8", "private": "10.0.0.1", "local": "127.0.0.1", "metadata": "169.254.169.254",
		}
		return []netip.Addr{netip.MustParseAddr(addrs[strings.TrimSuffix(host, ".test")])}, nil
	}
	leads := map[string]string{"public": "public", "private": "public private", "local": "public private local"}
	for from, want := range leads {
		for _, to := range []string{"public", "private", "local", "metadata"} {
			registry, _ := policy.ParseEndpoint(from+".test", "443")
			second, _ := policy.ParseEndpoint(to+".test", "443")
			if got := r.mayAllow(t.Context(), registry, second); got != strings.Contains(want, to) {
				t.Errorf("%s to %s: got %v", from, to, got)
			}
		}
	}
}
