package interiortest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// confinement prints what confines a sandbox, in a form that is the same for every sandbox of one Spec.
const confinement = `
import resource, socket
libc = ctypes.CDLL(None)
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print([status[key].strip() for key in "CapInh CapPrm CapEff CapBnd CapAmb NoNewPrivs Seccomp Uid Gid".split()])
print(os.getpid(), os.getsid(0), os.listdir("/proc/self/fd"), socket.if_nameindex(), socket.gethostname())
print(resource.getrlimit(resource.RLIMIT_NPROC), resource.getrlimit(resource.RLIMIT_CORE), sorted(os.environ))
print(libc.unshare(0x10000000), libc.umount2(os.fsencode(os.environ["W"] + "/secret"), 2))
for path in "/", "/tmp", "/dev/shm", os.environ["HOME"], os.environ["W"], os.environ["W"] + "/fixed":
    print(attempt(lambda: os.mkdir(path + "/new") or os.rmdir(path + "/new")))
print(os.listdir(os.environ["HOME"]), attempt(lambda: open(os.environ["W"] + "/secret")))
for name in sorted(name for name in os.listdir("/proc") if not name.isdigit()):
    path = "/proc/" + name
    if os.access(path, os.F_OK):
        masked = os.stat(path).st_dev != os.stat("/proc").st_dev
        print(name, "masked" if masked else os.statvfs(path).f_flag & os.ST_RDONLY)
for limit in "memory.max", "memory/memory.limit_in_bytes", "pids.max", "pids/pids.max":
    path = "/sys/fs/cgroup/" + limit
    print(os.path.exists(path) and (open(path).read(), attempt(lambda: open(path, "w"))))
`

// namespaces prints the sandbox's namespaces and file systems on one line, and waits.
const namespaces = `
own = [os.readlink("/proc/self/ns/" + kind) for kind in "user mnt pid net ipc uts cgroup".split()]
print(*own, *[os.stat(path).st_dev for path in ("/tmp", "/dev/shm", "/dev/pts", os.environ["HOME"])], flush=True)
print(input(), flush=True)
`

// RunForks checks a backend's templates, as subtests.
func RunForks(t *testing.T, b backend.Backend, image string) {
	workspace := testenv.SharedDir(t)
	must(t, os.WriteFile(workspace+"/secret", nil, 0o644))
	must(t, os.Mkdir(workspace+"/fixed", 0o755))
	// before runs in the template, and code in each fork.
	spec := func(before, code string) backend.Spec {
		s := Forkable(backend.Spec{
			Image: image, Argv: []string{"python3", "-S", "-c", prelude + code}, Env: []string{"W=" + workspace},
			UID: os.Getuid(), GID: os.Getgid(), Limits: backend.Limits{Memory: 256 << 20, Pids: 32},
			Mounts: []backend.Mount{
				{Path: workspace, Access: backend.ReadWrite},
				{Path: workspace + "/fixed"},
				{Path: workspace + "/secret", Access: backend.Hidden},
			},
		})
		s.Argv[3] = before + "\n" + s.Argv[3]
		return s
	}
	newTemplate := func(t *testing.T, spec backend.Spec) backend.Template {
		template, err := b.(backend.Forker).Template(t.Context(), spec)
		must(t, err)
		t.Cleanup(func() { must(t, template.Close()) })
		return template
	}
	fork := func(t *testing.T, template backend.Template) backend.Process {
		p, err := template.Fork(t.Context())
		must(t, err)
		t.Cleanup(func() { must(t, p.Close()) })
		return p
	}

	t.Run("a fork is confined as an ordinary sandbox is", func(t *testing.T) {
		s := spec("", confinement+`print("end")`)
		ordinary, err := b.Start(t.Context(), s)
		must(t, err)
		defer ordinary.Close()
		forked := fork(t, newTemplate(t, s))
		want, _ := io.ReadAll(ordinary)
		got, _ := io.ReadAll(forked)
		if string(got) != string(want) || !strings.HasSuffix(string(got), "end\n") {
			t.Errorf("a fork has:\n%s\n%v\nand an ordinary sandbox:\n%s", got, forked.Cause(), want)
		}
		if got, want := forked.Info().Guarantees, ordinary.Info().Guarantees; got != want {
			t.Errorf("a fork declares %+v, and an ordinary sandbox %+v", got, want)
		}
	})
	t.Run("forks share no namespace, and outlive the template's Close", func(t *testing.T) {
		template := newTemplate(t, spec("", namespaces))
		forks := []backend.Process{fork(t, template), fork(t, template)}
		first, second := strings.Fields(readLine(forks[0])), strings.Fields(readLine(forks[1]))
		for i := range 11 {
			if len(first) != 11 || len(second) != 11 || first[i] == second[i] {
				t.Fatalf("two forks have %v and %v", first, second)
			}
		}
		must(t, template.Close())
		if _, err := template.Fork(t.Context()); err == nil {
			t.Error("a closed template forked")
		}
		fmt.Fprintln(forks[1], "alive")
		if line := readLine(forks[1]); line != "alive\n" {
			t.Errorf("a fork answered %q", line)
		}
	})
	t.Run("a template cannot see the mounts", func(t *testing.T) {
		const look = `import os; seen = lambda: os.path.exists(os.environ["W"] + "/fixed")`
		p := fork(t, newTemplate(t, spec(look+"; earlier = seen()", "print(earlier, seen())")))
		if line := readLine(p); line != "False True\n" {
			t.Errorf("the template and its fork saw the workspace: %q", line)
		}
	})
	t.Run("a dead template takes its forks with it, and makes no more", func(t *testing.T) {
		mark := "MARK=" + workspace
		s := spec("", "input()")
		s.Env = append(s.Env, mark)
		template := newTemplate(t, s)
		itself := testenv.Marked(mark)
		p := fork(t, template)
		for _, pid := range itself {
			if process, err := os.FindProcess(pid); err == nil {
				_ = process.Kill()
			}
		}
		_, _ = io.ReadAll(p)
		if _, err := template.Fork(t.Context()); err == nil {
			t.Error("a dead template forked")
		}
	})
	t.Run("a template refuses what its forks would share or lack", func(t *testing.T) {
		for before, want := range map[string]string{
			"import mmap; kept = mmap.mmap(-1, 8)":                                        "shared memory",
			"kept = open('/tmp/log', 'w')":                                                "/tmp/log open",
			"import sys, os; sys.path.append(os.environ['W'])":                            "looks for modules",
			"import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()": "started a thread",
		} {
			_, err := b.(backend.Forker).Template(t.Context(), spec(before, ""))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("after %s: got %v, want %q", before, err, want)
			}
		}
	})
}

func readLine(p backend.Process) string {
	line, _ := bufio.NewReader(p).ReadString('\n')
	return line
}
