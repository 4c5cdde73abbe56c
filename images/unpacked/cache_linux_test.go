package unpacked

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// imageOf makes an image whose file "version" holds that text.
func imageOf(t *testing.T, arch, version string) v1.Image {
	data := layerOf(t, "version="+version)
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	})
	noError(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: v1.Config{Env: []string{"V=" + version}},
	})
	noError(t, err)
	image, err = mutate.AppendLayers(image, layer)
	noError(t, err)
	return image
}

type cacheFixture struct {
	Cache
	t        *testing.T
	tag      name.Tag
	requests atomic.Int32
	// intercept may answer a request in the registry's place.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func newCacheFixture(t *testing.T) *cacheFixture {
	config := t.TempDir()
	noError(t, os.WriteFile(filepath.Join(config, "config.json"), []byte("{}"), 0o600))
	t.Setenv("DOCKER_CONFIG", config)
	f := &cacheFixture{t: t, Cache: Cache{StateDir: t.TempDir()}}
	real := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requests.Add(1)
		if intercept := f.intercept.Load(); intercept == nil || !(*intercept)(w, r) {
			real.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	var err error
	f.tag, err = name.NewTag(server.Listener.Addr().String() + "/python:latest")
	noError(t, err)
	return f
}

// push publishes a version, and returns the end of its layer's URL.
func (f *cacheFixture) push(version string) string {
	image := imageOf(f.t, runtime.GOARCH, version)
	noError(f.t, remote.Write(f.tag, image))
	manifest, err := image.Manifest()
	noError(f.t, err)
	return manifest.Layers[0].Digest.String()
}

// expect calls Get or Pull, checks the version, and returns the image still held.
func (f *cacheFixture) expect(get func(context.Context, string) (*Image, error), ref, version string) *Image {
	f.t.Helper()
	image, err := get(f.t.Context(), ref)
	noError(f.t, err)
	text, _ := os.ReadFile(filepath.Join(image.Root, "version"))
	if string(text) != version || image.Env[0] != "V="+version {
		f.t.Fatalf("got version %q and %v, want %s", text, image.Env, version)
	}
	return image
}

func (f *cacheFixture) expectFailure(ref, text string) {
	f.t.Helper()
	if _, err := f.Get(f.t.Context(), ref); err == nil || !strings.Contains(err.Error(), text) {
		f.t.Errorf("%s: got %v, want an error with %q", ref, err, text)
	}
	if left, _ := filepath.Glob(f.path("[rw]*", "*")); len(left) > 0 {
		f.t.Errorf("%s left %v", ref, left)
	}
}

func TestCacheRefreshAndPrune(t *testing.T) {
	f := newCacheFixture(t)
	ref := f.tag.String()
	prune := func(keep time.Duration, removed, inUse int) {
		t.Helper()
		got, err := f.Prune(t.Context(), keep)
		if err != nil || len(got.Removed) != removed || got.InUse != inUse || (got.Bytes > 0) != (removed > 0) {
			t.Fatalf("pruned %+v, %v; want %d removed and %d in use", got, err, removed, inUse)
		}
	}
	prune(0, 0, 0)
	f.push("1")
	var progress strings.Builder
	f.Progress = &progress
	first := f.expect(f.Get, ref, "1")
	if want := "Fetching " + ref + "\nLayer 1 of 1\n"; progress.String() != want {
		t.Errorf("progress %q, want %q", &progress, want)
	}
	f.push("2")
	f.requests.Store(0)
	f.expect(f.Get, strings.TrimSuffix(ref, ":latest"), "1").Close()
	if n := f.requests.Load(); n != 0 {
		t.Errorf("a second use made %d requests", n)
	}
	f.expect(f.Pull, ref, "2").Close()
	prune(time.Hour, 0, 1)
	first.Close()
	prune(time.Hour, 1, 0)
	f.expect(f.Get, ref, "2").Close()
	prune(0, 1, 0)
	if _, err := f.Lookup(ref); !errors.Is(err, ErrNotCached) {
		t.Errorf("after pruning: %v", err)
	}
	f.expectFailure(ref+"-absent", "check the name and the tag")
}

func TestATerminalGetsABar(t *testing.T) {
	f := newCacheFixture(t)
	f.push("1")
	screen, terminal, err := pty.Open()
	noError(t, err)
	defer screen.Close()
	f.Progress = terminal
	f.expect(f.Get, f.tag.String(), "1").Close()
	terminal.Close()
	shown, _ := io.ReadAll(screen) // It ends with EIO.
	if !regexp.MustCompile(`Layer 1 of 1 .* \d+B/\d+B.*\r\n$`).Match(shown) {
		t.Errorf("the terminal shows %q", shown)
	}
}

func TestCachePicksThisPlatform(t *testing.T) {
	f := newCacheFixture(t)
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"s390x", "arm64", "amd64"} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        imageOf(t, arch, arch),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	noError(t, remote.Write(f.tag, imageOf(t, "s390x", "1")))
	f.expectFailure(f.tag.String(), "linux/s390x")
	noError(t, remote.WriteIndex(f.tag, index))
	f.expect(f.Get, f.tag.String(), runtime.GOARCH).Close()
}

func TestCacheUsesCredentials(t *testing.T) {
	f := newCacheFixture(t)
	f.push("1")
	login := f.askForLogin()
	f.expectFailure(f.tag.String(), "docker login")
	login()
	f.expect(f.Get, f.tag.String(), "1").Close()
}

func TestCacheArchive(t *testing.T) {
	f := newCacheFixture(t)
	file := filepath.Join(t.TempDir(), "a b:c.tar")
	ref := archivePrefix + file
	f.expectFailure("Not A Reference", "not an image reference")
	f.expectFailure(ref, "docker save")
	noError(t, os.WriteFile(file, []byte("not an archive"), 0o600))
	f.expectFailure(ref, "docker save")

	config, err := imageOf(t, runtime.GOARCH, "1").RawConfigFile()
	noError(t, err)
	save := func(version string) {
		noError(t, os.WriteFile(file, layerOf(t,
			`manifest.json=[{"Config": "c", "Layers": ["l"]}]`,
			"c="+string(config), "l="+string(layerOf(t, "version="+version))), 0o600))
	}
	save("9")
	f.expectFailure(ref, "damaged or was tampered with")
	save("1")
	f.expect(f.Get, ref, "1").Close()
	image, err := f.Lookup(ref)
	noError(t, err)
	image.Close()
	noError(t, tarball.WriteToFile(file, f.tag, imageOf(t, runtime.GOARCH, "2")))
	f.expect(f.Get, ref, "2").Close()
}

func TestCacheRefusesSwappedLayer(t *testing.T) {
	f := newCacheFixture(t)
	other, wanted := f.push("2"), f.push("1")
	f.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.Path = strings.Replace(r.URL.Path, wanted, other, 1)
		return false
	}))
	f.expectFailure(f.tag.String(), "layer 1")
}

func TestCacheAcrossProcesses(t *testing.T) {
	if state := os.Getenv("CACHE_STATE"); state != "" {
		f := cacheFixture{t: t, Cache: Cache{StateDir: state}}
		f.expect(f.Get, os.Getenv("CACHE_REF"), "1")
		return
	}
	f := newCacheFixture(t)
	layer, stalled := f.push("1"), make(chan bool)
	var downloads atomic.Int32
	f.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, layer) && downloads.Add(1) == 1 {
			close(stalled)
			<-r.Context().Done()
		}
		return false
	}))
	child := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "CACHE_STATE="+f.StateDir, "CACHE_REF="+f.tag.String())
		return cmd
	}
	victim := child()
	noError(t, victim.Start())
	<-stalled
	_, err := f.Prune(t.Context(), 0)
	noError(t, err)
	if half, _ := filepath.Glob(f.path("work", "*", rootfsDir)); len(half) != 1 {
		t.Error("pruning took a pull in progress")
	}
	waiting, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := f.Get(waiting, f.tag.String()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("waiting for the other pull: %v", err)
	}
	noError(t, victim.Process.Kill())
	_ = victim.Wait()

	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if out, err := child().CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	group.Wait()
	if left, _ := filepath.Glob(f.path("work", "*")); len(left) > 0 || downloads.Load() != 2 {
		t.Errorf("left %v after %d downloads; want nothing after the killed one and one more", left, downloads.Load())
	}
}
