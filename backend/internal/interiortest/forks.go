package interiortest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// confinement prints what confines a sandbox, in a form that is the same for every sandbox of one Spec.
const confinement = `
import resource, signal, socket, sys
libc = ctypes.CDLL(None)
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print([status[key].strip() for key in "CapInh CapPrm CapEff CapBnd CapAmb NoNewPrivs Seccomp Uid Gid".split()])
print(os.getppid(), sys.stdin.seekable(), os.getpid() == os.getpgid(0) != os.getsid(0))
print(sorted(os.listdir("/proc/self/fd")), socket.if_nameindex(), socket.gethostname())
print([status[key].strip() for key in ("SigBlk", "SigIgn", "Umask")], sorted(os.environ))
print(resource.getrlimit(resource.RLIMIT_NOFILE), resource.getrlimit(resource.RLIMIT_CORE))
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
    print(os.path.exists(path) and ("pids" in limit or open(path).read(), attempt(lambda: open(path, "w"))))
print({line.split(":")[2] for line in open("/proc/self/cgroup")})
print("process 1 is dumpable:", os.stat("/proc/1/fd").st_uid == os.getuid())
ruleset = libc.syscall(444, struct.pack("Q", 1), 8, 0)
print("room for Landlock layers:", sum(libc.syscall(446, ruleset, 0) == 0 for _ in range(20)))
children = 0
while children < 64 and attempt(lambda: os.fork() or signal.pause()) == "yes":
    children += 1
print("limited" if children < 64 else "unlimited")
`

// namespaces prints the sandbox's namespaces and file systems on one line, and waits.
const namespaces = `
own = [os.readlink("/proc/self/ns/" + kind) for kind in "user mnt pid net ipc uts cgroup".split()]
print(*own, *[os.stat(path).st_dev for path in ("/tmp", "/dev/shm", "/dev/pts", os.environ["HOME"])], flush=True)
print(input(), flush=True)
`

// meddle gives its parent another child, makes it its tracer, and lowers its session's priority.
const meddle = `
libc = ctypes.CDLL(None)
if libc.syscall({"x86_64": 56, "aarch64": 220}[os.uname().machine], 0x8000 | 17, 0, 0, 0, 0) == 0:
    os._exit(0)
libc.ptrace(0, 0, 0, 0)
attempt(lambda: open("/proc/self/autogroup", "wb", 0).write(b"19"))
os.system("true")
print("done")
`

// RunForks checks a backend's templates, as subtests.
func RunForks(t *testing.T, b backend.Backend, image string) {
	workspace := testenv.SharedDir(t)
	must(t, os.WriteFile(workspace+"/secret", nil, 0o644))
	must(t, os.Mkdir(workspace+"/fixed", 0o755))
	spec := withGuest(backend.Spec{
		Image: image, Env: []string{"W=" + workspace},
		UID: os.Getuid(), GID: os.Getgid(), Limits: backend.Limits{Memory: 256 << 20, Pids: 32},
		Mounts: []backend.Mount{
			{Path: workspace, Access: backend.ReadWrite},
			{Path: workspace + "/fixed"},
			{Path: workspace + "/secret", Access: backend.Hidden},
		},
	}, protocol.Options{Python: true, Writes: true, Writable: []string{workspace}})
	newTemplate := func(t *testing.T, spec backend.Spec) forksOf {
		template, err := b.(backend.Forker).Template(t.Context(), spec)
		must(t, err)
		t.Cleanup(func() { must(t, template.Close()) })
		return forksOf{b, template}
	}
	run := func(t *testing.T, b backend.Backend, what protocol.Start) backend.Process {
		p, err := start(t.Context(), b, spec, what)
		must(t, err)
		t.Cleanup(func() { must(t, p.Close()) })
		return p
	}
	source := func(code string) protocol.Start { return protocol.Start{Source: []byte(prelude + code)} }
	command := func(code string) protocol.Start {
		return protocol.Start{Argv: []string{"python3", "-c", prelude + code}}
	}

	for kind, program := range map[string]func(string) protocol.Start{"Python": source, "a command": command} {
		t.Run("a fork confines "+kind+" as an ordinary sandbox does", func(t *testing.T) {
			what := program(confinement + `print("end")`)
			ordinary, forked := run(t, b, what), run(t, newTemplate(t, spec), what)
			want, _ := io.ReadAll(ordinary)
			got, _ := io.ReadAll(forked)
			if string(got) != string(want) || !strings.HasSuffix(string(got), "end\n") {
				t.Errorf("a fork has:\n%s\n%v\nand an ordinary sandbox:\n%s", got, forked.Cause(), want)
			}
			if got, want := forked.Info().Guarantees, ordinary.Info().Guarantees; got != want {
				t.Errorf("a fork declares %+v, and an ordinary sandbox %+v", got, want)
			}
		})
		t.Run("forks for "+kind+" share no namespace, and outlive the template's Close", func(t *testing.T) {
			template := newTemplate(t, spec)
			forks := []backend.Process{run(t, template, program(namespaces)), run(t, template, program(namespaces))}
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
	}
	t.Run("Python runs in a fork of the template's interpreter, even after many commands", func(t *testing.T) {
		template := newTemplate(t, spec)
		seed := readLine(run(t, template, source(`print(hash("seed"))`)))
		for range 10 {
			if readLine(run(t, template, command(`print(hash("seed"))`))) == seed {
				t.Errorf("a new interpreter printed %q too", seed)
			}
		}
		if again := readLine(run(t, template, source(`print(hash("seed"))`))); again != seed {
			t.Errorf("one fork has the hash %q, and another %q", seed, again)
		}
	})
	t.Run("what a program does to its parent or its session stays in its sandbox", func(t *testing.T) {
		const priority = `print(attempt(lambda: open("/proc/self/autogroup")) == "yes" and` +
			` open("/proc/self/autogroup").read().split()[-1], flush=True)`
		template := newTemplate(t, spec)
		bystander := run(t, template, source(priority+"; input(); "+priority))
		before := readLine(bystander)
		if line := readLine(run(t, template, source(meddle))); line != "done\n" {
			t.Errorf("the program printed %q", line)
		}
		fmt.Fprintln(bystander)
		if after := readLine(bystander); before == "" || after != before {
			t.Errorf("another sandbox printed %q, and then %q", before, after)
		}
	})
	t.Run("a template cannot see the mounts, and takes its forks with it when it dies", func(t *testing.T) {
		mark, marked := "MARK="+workspace, spec
		marked.Env = append(slices.Clip(spec.Env), mark, protocol.ProgramPrefix+mark)
		template := newTemplate(t, marked)
		itself := testenv.Marked(mark)
		p := run(t, template, source(`print(os.path.exists(os.environ["W"] + "/fixed")); input()`))
		if line := readLine(p); line != "True\n" || len(itself) == 0 {
			t.Fatalf("a fork saw the workspace: %q; its template is %v", line, itself)
		}
		for _, pid := range itself {
			if _, err := os.Stat(fmt.Sprintf("/proc/%d/root%s/fixed", pid, workspace)); err == nil {
				t.Errorf("the template's process %d sees the workspace", pid)
			}
		}
		// Only root can read the variables of the forks' guest, and so find it.
		if os.Getuid() == 0 {
			expectGuestConfined(t, itself)
		}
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
}

// expectGuestConfined checks that, of a template's processes, the forks' guest has a filter more than the others.
func expectGuestConfined(t *testing.T, template []int) {
	guests, filters := testenv.Marked(protocol.ForksEnv+"=1"), map[bool]string{}
	for _, pid := range template {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if _, count, found := strings.Cut(string(status), "Seccomp_filters:\t"); found {
			filters[slices.Contains(guests, pid)] = count[:1]
		}
	}
	if filters[true] <= filters[false] {
		t.Errorf("the forks' guest has %q filters, and the rest of the template %q", filters[true], filters[false])
	}
}

// forksOf is a Backend whose sandboxes are forks of one template.
type forksOf struct {
	backend.Backend
	backend.Template
}

func (f forksOf) Start(ctx context.Context, _ backend.Spec) (backend.Process, error) {
	return f.Fork(ctx)
}

func readLine(p backend.Process) string {
	line, _ := bufio.NewReader(p).ReadString('\n')
	return line
}
