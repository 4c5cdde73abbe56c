package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// execute runs glovebox exec with a writable workspace. The result's text is stdout and stderr together.
func (u *user) execute(argv ...string) result {
	cmd := u.command("exec", append([]string{"--mode", "workspace-write", "--"}, argv...)...)
	out, _ := cmd.CombinedOutput()
	status := cmd.ProcessState.ExitCode()
	return result{t: u.T, text: string(out), refused: status == 125, ExitCode: &status}
}

// useBusybox gives the user an image that has one static program, and these variables.
func (u *user) useBusybox(env ...string) {
	program, err := os.ReadFile(testenv.Tool(u, "busybox"))
	u.must(err)
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	u.must(archive.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755}))
	u.must(archive.WriteHeader(&tar.Header{Name: "bin/sh", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	u.must(err)
	u.must(archive.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	})
	u.must(err)
	config := &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: env}}
	config.RootFS.Type = "layers"
	image, err := mutate.ConfigFile(empty.Image, config)
	u.must(err)
	image, err = mutate.AppendLayers(image, layer)
	u.must(err)
	tag, err := name.NewTag(fmt.Sprint("localhost/busybox:", strings.ToLower(filepath.Base(u.home))))
	u.must(err)
	path := filepath.Join(u.home, "busybox.tar")
	u.must(tarball.WriteToFile(path, tag, image))
	if !slices.Contains(u.flags, "docker") {
		u.flags = append(u.flags, "--image", "docker-archive:"+path, "--state-dir", u.state())
		u.execute("sh", "-c", "").succeeds() // The first run tells of its progress.
		return
	}
	docker := func(args ...string) error {
		return exec.Command("docker", append([]string{"--host", testenv.Need(u, "DOCKER")}, args...)...).Run()
	}
	u.must(docker("load", "--input", path))
	u.Cleanup(func() { _ = docker("rmi", "--force", tag.String()) })
	u.flags = append(u.flags, "--image", tag.String())
}

func TestAnImageNeedsNoPythonAndNoLibc(t *testing.T) {
	on(t, func(u *user) {
		u.useBusybox()
		u.execute("sh", "-c", "echo $((6 * 7)) > made; read said < made; echo $said").is("42\n")
		u.cli("print(1)").isRefused("the image has no python3", "exec")
		c := u.serve()
		c.call("repl", args{"code": "1"}).isRefused("the image has no python3")
		c.call("exec", args{"command": "echo warm"}).succeeds("warm")
		batch := u.command("batch")
		batch.Stdin = strings.NewReader(
			`{"tool": "grade", "arguments": {"argv": ["sh", "-c", "echo 1"], "cases": [{"stdout": "1\n"}]}}`)
		if out, err := batch.Output(); err != nil || !strings.Contains(string(out), `"verdict":"passed"`) {
			u.Errorf("grade said %s, %v", out, err)
		}
	}, "docker", "oci")
}

func TestAnImagesVariablesReachProgramsAndNotTheGuest(t *testing.T) {
	on(t, func(u *user) {
		u.must(os.Chmod(u.write("python3", "#!/bin/sh\necho > "+u.path("ran")), 0o755))
		// A Go program that obeyed the first of these would not start.
		u.useBusybox("GOMEMLIMIT=unreadable", "LD_PRELOAD="+u.path("a.so"), "PATH="+u.workspace+":/bin")
		u.execute("sh", "-c", "echo $GOMEMLIMIT $LD_PRELOAD").is("unreadable " + u.path("a.so") + "\n")
		u.cli("pass", "--mode", "workspace-write").isRefused("the image has no python3")
		if _, err := os.Stat(u.path("ran")); err == nil {
			u.Error("the workspace's python3 was taken for the image's")
		}
		u.execute("python3").succeeds()
		u.read("ran")
	}, "docker", "oci")
}

func TestShellsLoseNoFileToASignal(t *testing.T) {
	on(t, func(u *user) {
		const loop = `i=0; while [ $i -lt 300 ]; do /bin/true & echo $i > $0$i; i=$((i + 1)); done
			wait; set -- $0*; echo $#`
		u.execute(testenv.Tool(u, "mksh"), "-c", loop, "m").is("300\n")
		u.execute(testenv.Tool(u, "busybox"), "sh", "-c", loop, "b").is("300\n")
	}, "native")
}

func TestOtherTracersWork(t *testing.T) {
	on(t, func(u *user) {
		u.write("leak.c", "int main(void) { void *p = __builtin_malloc(9); p = 0; return 0; }\n")
		u.execute(testenv.Tool(u, "gcc"), "-g", "leak.c", "-o", "plain").succeeds()
		u.execute("sh", "-c", "gcc -fsanitize=address leak.c -o checked && ./checked").fails("9 byte(s) leaked")
		u.execute(testenv.Tool(u, "strace"), "-f", "sh", "-c", "mkdir traced").succeeds(`mkdir("traced", 0777`)
		u.execute(testenv.Tool(u, "gdb"), "-batch", "-ex", "break main", "-ex", "run", "-ex", "continue", "./plain").
			succeeds("Breakpoint 1, main", "exited normally")
	}, "native")
}

// Codex's sandbox denies ptrace, and the calls on sockets that it takes for network access.
func TestInsideCodexsSandbox(t *testing.T) {
	on(t, func(u *user) {
		const manyChanges = "mkdir $(seq 20) && rmdir $(seq 20) && echo inside"
		inner := u.command("exec", "--state-dir", testenv.SharedDir(u), "--", "sh", "-c", manyChanges)
		cmd := exec.Command(filepath.Join(testenv.Need(u, "AGENTS"), "codex"),
			append([]string{"sandbox", "-c", "sandbox_mode=workspace-write", "--"}, inner.Args...)...)
		cmd.Dir, cmd.Env = u.workspace, append(u.env, "PATH="+testenv.Need(u, "NODE_BIN")+":/usr/bin:/bin")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix("\n"+string(out), "\ninside\n") {
			u.Errorf("got %q, %v", out, err)
		}
	}, "native")
}

// With a C compiler at hand, a plain go build links the C library.
func TestAPlainBuildIsItsOwnGuest(t *testing.T) {
	testenv.Extended(t)
	testenv.Tool(t, "gcc")
	plain := filepath.Join(testenv.SharedDir(t), "glovebox")
	build := exec.Command("go", "build", "-o", plain, "github.com/glovebox-sh/glovebox/cmd/glovebox")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	onEachBackend(t, func(u *user) {
		u.binary = plain
		c := u.serve()
		for range 4 { // The later ones are forks, where the backend has those.
			c.python("print(6 * 7)").succeeds("42")
		}
		if !u.native() {
			u.useBusybox("LD_PRELOAD=/absent.so")
			u.execute("sh", "-c", "echo $LD_PRELOAD").is("/absent.so\n")
		}
	})
}
