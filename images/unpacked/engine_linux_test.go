package unpacked

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/glovebox-sh/glovebox/images"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// The tests of package images are here, where the registry that they pull from is.

// dockerCLI runs Docker's own command on the test engine.
func dockerCLI(t *testing.T, args ...string) string {
	t.Helper()
	args = append([]string{"--host", testenv.Need(t, "DOCKER")}, args...)
	out, err := exec.Command(testenv.Tool(t, "docker"), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %v: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// askForLogin makes the registry private, and returns the function that logs in.
func (f *cacheFixture) askForLogin() (login func()) {
	f.intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "me" && password == "pw" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}))
	return func() {
		config := fmt.Appendf(nil, `{"auths": {%q: {"auth": "bWU6cHc="}}}`, f.tag.RegistryStr())
		noError(f.t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), config, 0o600))
	}
}

func TestPullUsesCredentials(t *testing.T) {
	var progress strings.Builder
	options := images.PullOptions{Host: testenv.Need(t, "DOCKER"), Progress: &progress}
	f := newCacheFixture(t)
	ref := f.tag.String()
	f.push(ref)
	login := f.askForLogin()
	wantError(t, images.Pull(t.Context(), ref, options), "docker login "+f.tag.RegistryStr())
	login()
	noError(t, images.Pull(t.Context(), ref, options))
	defer dockerCLI(t, "rmi", ref)
	got := dockerCLI(t, "inspect", "--format", "{{.Config.Env}}", ref)
	if got != "[V="+ref+"]" || !strings.Contains(progress.String(), "Pull complete") {
		t.Errorf("pulled %s, with the progress %q", got, &progress)
	}
	wantError(t, images.Pull(t.Context(), "Not A Name", options), "does not name an image")
}

func TestPullThatFailsInsideTheStream(t *testing.T) {
	var progress strings.Builder
	options := images.PullOptions{Host: testenv.Need(t, "DOCKER"), Progress: &progress}
	f := newCacheFixture(t)
	layer := f.push(f.tag.String())
	f.intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, layer) {
			return false
		}
		_, _ = io.WriteString(w, "not the layer")
		return true
	}))
	wantError(t, images.Pull(t.Context(), f.tag.String(), options),
		"cannot pull "+f.tag.String(), "verification failed")
	if !strings.Contains(progress.String(), "Pulling fs layer") {
		t.Errorf("the pull failed before its stream began: %q", &progress)
	}
}

// The base has no shell, so the recipe's first step fails.
func TestBuildOnAPrivateBaseThatFails(t *testing.T) {
	host, before := testenv.Need(t, "DOCKER"), dockerCLI(t, "images", "--quiet", images.Default())
	f := newCacheFixture(t)
	options := images.BuildOptions{Host: host, Base: f.tag.String(), HostNetwork: true}
	noError(t, remote.Write(f.tag, imageOf(t, runtime.GOARCH, options.Base)))
	login := f.askForLogin()
	wantError(t, images.Build(t.Context(), options), "cannot pull "+options.Base)
	login()
	wantError(t, images.Build(t.Context(), options), "cannot build "+images.Default(), "/bin/sh", "apt-get install")
	dockerCLI(t, "rmi", options.Base)
	if after := dockerCLI(t, "images", "--quiet", images.Default()); after != before {
		t.Errorf("a failed build changed the image from %s to %s", before, after)
	}
}

// reusingLayers returns the address of a proxy that has Docker build from the
// layers of the image it has. An image that was loaded is in no build cache.
func reusingLayers(t *testing.T) string {
	socket := strings.TrimPrefix(testenv.Need(t, "DOCKER"), "unix://")
	listener, err := net.Listen("unix", filepath.Join(testenv.SharedDir(t), "api.sock"))
	noError(t, err)
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", socket)
		}},
		Rewrite: func(r *httputil.ProxyRequest) {
			query := r.In.URL.Query()
			query.Set("cachefrom", fmt.Sprintf("[%q]", images.Default()))
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", "engine", query.Encode()
		},
	}}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return "unix://" + listener.Addr().String()
}

func TestBuild(t *testing.T) {
	var progress strings.Builder
	noError(t, images.Build(t.Context(), images.BuildOptions{
		Host: reusingLayers(t), Base: testenv.Need(t, "BASE"), HostNetwork: true, Progress: &progress,
	}))
	log := progress.String()
	if !strings.Contains(log, "Successfully tagged "+testenv.Need(t, "IMAGE")) ||
		!strings.Contains(log, "Using cache") {
		t.Errorf("the progress is:\n%s", log)
	}
	ids := strings.Fields(dockerCLI(t, "inspect", "--format", "{{.Id}}", images.Default(), "localhost/glovebox-python"))
	if ids[0] != ids[1] {
		t.Errorf("latest is another image: %v", ids)
	}
}
