package oci

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// stateEnv shares a folder with the tests' child processes, so that the image
// is unpacked once for each user.
const stateEnv = "GLOVEBOX_TEST_OCI_STATE"

func TestMain(m *testing.M) {
	if os.Getenv(stateEnv) == "" {
		dir, err := os.MkdirTemp("", "gboci")
		if err == nil {
			err = os.Chmod(dir, 0o777|os.ModeSticky)
		}
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		os.Setenv(stateEnv, dir)
		os.Setenv("GORACE", "atexit_sleep_ms=0") // for the children, which would each idle a second
	}
	m.Run()
}

// A rig is one real runtime with the test image.
type rig struct {
	backend.Backend
	options Options
	image   string
}

func newRig(t testing.TB, runtime string) rig {
	options := Options{StateDir: filepath.Join(os.Getenv(stateEnv), fmt.Sprint(os.Getuid()))}
	if runtime != "" {
		options.Runtime = testenv.Tool(t, runtime)
	}
	return rig{New(options), options, "docker-archive:" + testenv.Need(t, "ARCHIVE")}
}

// eachRuntime runs test on every runtime, as root and rootless.
func eachRuntime(t *testing.T, test func(*testing.T, rig)) {
	onRuntimes(t, test, "runc", "crun", "runsc", "rootless-runc", "rootless-runsc")
}

func onRuntimes(t *testing.T, test func(*testing.T, rig), names ...string) {
	testenv.Need(t, "ARCHIVE")
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			runtime, rootless := strings.CutPrefix(name, "rootless-")
			if !rootless {
				testenv.Root(t)
			} else if !testenv.AsUser(t) {
				return
			}
			if runtime != crun || withoutHybrid(t) {
				test(t, newRig(t, runtime))
			}
		})
	}
}

// withoutHybrid returns true if crun accepts this process's cgroups. Otherwise
// it runs the test again in a mount namespace where it does.
func withoutHybrid(t *testing.T) bool {
	if !findCgroups(cgroupMount, false).hybrid {
		return true
	}
	const script = `umount /sys/fs/cgroup/unified && exec "$@"`
	out, err := exec.Command(testenv.Tool(t, "unshare"), "--mount", "sh", "-c", script, "-",
		os.Args[0], "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	} else if !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		testenv.Absent(t, "the test did not run:\n%s", out)
	}
	return false
}

func (r rig) spec(script string, mounts ...backend.Mount) backend.Spec {
	return backend.Spec{
		Image: r.image, Argv: []string{"sh", "-c", script}, Mounts: mounts, UID: os.Getuid(), GID: os.Getgid(),
		Limits: backend.Limits{Memory: 256 << 20, Pids: 64},
	}
}

// start returns a sandbox that has printed its first byte.
func (r rig) start(t testing.TB, spec backend.Spec) backend.Process {
	t.Helper()
	p, err := r.Start(context.Background(), spec)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	if _, err := p.Read(make([]byte, 1)); err != nil {
		t.Fatal(p.Cause())
	}
	return p
}

// expect runs a sandbox to its end, and checks the words that it printed.
func (r rig) expect(t *testing.T, spec backend.Spec, want string) {
	t.Helper()
	p, err := r.Start(t.Context(), spec)
	if err != nil {
		t.Error(err)
		return
	}
	defer p.Close()
	out, _ := io.ReadAll(p)
	if got := strings.Join(strings.Fields(string(out)), " "); got != want {
		t.Errorf("got %q, want %q (%v)", got, want, p.Cause())
	}
}

// traces lists the bundles, runtime state and cgroups of the process pid.
func (r rig) traces(pid int) (found []string) {
	name := fmt.Sprintf("*glovebox-*-%d-*", pid)
	for _, dir := range []string{filepath.Join(r.options.StateDir, "oci", "*"), cgroupMount, cgroupMount + "/*"} {
		matches, _ := filepath.Glob(filepath.Join(dir, name))
		found = append(found, matches...)
	}
	return found
}

func (r rig) expectClean(t *testing.T, pid int) {
	t.Helper()
	if left := r.traces(pid); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	r := newRig(b, "")
	spec := r.spec("echo; read x")
	must(b, r.start(b, spec).Close())
	for b.Loop() {
		must(b, r.start(b, spec).Close())
	}
}
