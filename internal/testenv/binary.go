package testenv

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// Binary returns the path of a glovebox built from this tree: the one that
// GLOVEBOX_TEST_BINARY names, or else one that it builds.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("GLOVEBOX_TEST_BINARY"); path != "" {
		return path
	}
	// go build links again only when the sources have changed.
	path := filepath.Join(scratch(t), "glovebox")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	build := exec.Command("go", "build", "-o", path, "github.com/glovebox-sh/glovebox/cmd/glovebox")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

// scratch returns a folder, ignored by git, that outlives the test.
func scratch(t testing.TB) string {
	t.Helper()
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), ".cache")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Env returns an environment in which glovebox finds no config, proxy or engine
// of the user's, and has the test's Docker engine if there is one.
func Env(t testing.TB) []string {
	t.Helper()
	home := SharedDir(t)
	engine := os.Getenv("GLOVEBOX_TEST_DOCKER")
	if engine == "" {
		engine = "unix://" + filepath.Join(home, "no-engine")
	}
	env := []string{"DOCKER_HOST=" + engine, "DOCKER_CONFIG=" + home, "KUBECONFIG=" + filepath.Join(home, "no-cluster"),
		"XDG_CONFIG_HOME=" + filepath.Join(home, "config"), "XDG_CACHE_HOME=" + filepath.Join(home, "cache")}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name == "PATH" || name == "HOME" || strings.HasPrefix(name, "PYENV") {
			env = append(env, entry)
		}
	}
	return env
}

// Backend returns the flags that select a local backend, which is native,
// docker or oci, with the default image. Native must have its full boundary.
func Backend(t testing.TB, name string) []string {
	t.Helper()
	switch name {
	case "docker":
		Need(t, "DOCKER")
		return []string{"--backend", name, "--image", Need(t, "IMAGE")}
	case "oci":
		// Tests share a state folder, so that the image is unpacked once.
		flags := []string{"--backend", name, "--runtime", "runc", "--image", "docker-archive:" + Need(t, "ARCHIVE"),
			"--state-dir", Need(t, "STATE")}
		// Whichever test came first would otherwise find the progress of that in its output.
		unpack.Do(func() {
			cmd := exec.Command(Binary(t), append([]string{"python", "-c", "pass"}, flags...)...)
			cmd.Dir, cmd.Env = SharedDir(t), Env(t)
			_ = cmd.Run() // A failure shows again in the test.
		})
		return flags
	}
	if runtime.GOOS != "linux" {
		Absent(t, "the native backend needs Linux")
	}
	Tool(t, "python3")
	probe.Do(func() { nativeLack = askDoctor(t) })
	if nativeLack != "" {
		Absent(t, "the native backend lacks its full boundary here: %s", nativeLack)
	}
	return []string{"--backend", name}
}

var (
	probe, unpack sync.Once
	nativeLack    string
)

// askDoctor returns why native has less than its full boundary, if it has. It
// asks the command, because the native backend's own tests import this package.
func askDoctor(t testing.TB) string {
	t.Helper()
	cmd := exec.Command(Binary(t), "doctor", "--json", "--backend", "native")
	cmd.Dir = SharedDir(t)
	cmd.Env = append(Env(t), "DOCKER_HOST=unix://"+filepath.Join(cmd.Dir, "no-engine"))
	out, err := cmd.Output()
	var report struct {
		Backends []struct {
			Guarantees struct{ Files, Mounts, Network, Loopback, Processes bool }
			Advice     []string
			Error      string
		}
	}
	if json.Unmarshal(out, &report) != nil || len(report.Backends) == 0 {
		t.Fatalf("doctor: %v: %s", err, out)
	}
	native := report.Backends[0]
	if g := native.Guarantees; g.Files && g.Mounts && g.Network && g.Loopback && g.Processes {
		return ""
	}
	return fmt.Sprint(native.Advice, native.Error)
}

// EachBackend runs test on native, docker and oci.
func EachBackend(t *testing.T, test func(t *testing.T, flags []string)) {
	for _, name := range []string{"native", "docker", "oci"} {
		t.Run(name, func(t *testing.T) { test(t, Backend(t, name)) })
	}
}
