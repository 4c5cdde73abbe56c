package native

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	shim "github.com/glovebox-sh/glovebox/backend/guest/python"
	"github.com/glovebox-sh/glovebox/backend/internal/interiortest"
	"github.com/glovebox-sh/glovebox/conformance"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func program(code string, mounts ...backend.Mount) backend.Spec {
	const prelude = `import errno, os, socket
def attempt(action):
    try: action()
    except OSError as e: return errno.errorcode[e.errno]
    return "ok"
`
	argv := []string{"python3", "-c", prelude + code}
	return backend.Spec{Argv: argv, UID: os.Getuid(), GID: os.Getgid(), Mounts: mounts}
}

func prints(t *testing.T, b backend.Backend, spec backend.Spec, want string) {
	t.Helper()
	p, err := b.Start(t.Context(), spec)
	must(t, err)
	out, _ := io.ReadAll(p)
	if got := strings.TrimSpace(string(out)); got != want {
		t.Errorf("printed %q, want %q; %v", got, want, p.Cause())
	}
	must(t, p.Close())
}

func withNamespaces(t *testing.T) backend.Backend {
	b := New(Options{})
	if info, err := b.Check(t.Context(), ""); err != nil || !info.Guarantees.Mounts {
		testenv.Absent(t, "no namespaces here: %v %v", err, info.Advice)
	}
	return b
}

// barred returns true where user namespaces are barred. Elsewhere it runs the
// test again, as an ordinary user, in a user namespace that may have no others.
func barred(t *testing.T) bool {
	const marker = "GLOVEBOX_TEST_BARRED"
	if os.Getenv(marker) != "" {
		return true
	}
	if !testenv.AsUser(t) {
		return false
	}
	withNamespaces(t)
	if landlockVersion() < landlockTruncate {
		testenv.Absent(t, "this kernel's Landlock is too old")
	}
	const capSysResource = 24
	cmd := exec.Command("sh", "-c", `echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"`, "sh",
		testenv.Tool(t, "setpriv"), "--inh-caps=-all", os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.SysProcAttr = namespaces(program(""))
	cmd.SysProcAttr.Cloneflags, cmd.SysProcAttr.AmbientCaps = syscall.CLONE_NEWUSER, []uintptr{capSysResource}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("with user namespaces barred: %v\n%s", err, out)
	}
	return false
}

// conform runs the suite on an interpreter, or with "" on the default one.
func conform(t *testing.T, python string) {
	info, err := New(Options{Python: python}).Check(t.Context(), "")
	conformance.Run(t, conformance.Config{
		New: func(_ *testing.T, stateDir string) backend.Backend {
			return New(Options{Python: python, StateDir: stateDir})
		},
		SocketPairsOnly: err == nil && !info.Guarantees.Mounts && landlockVersion() < landlockSockets,
	})
}

func TestConformanceAsRoot(t *testing.T) {
	testenv.Root(t)
	conform(t, "")
}

func TestConformanceAsUser(t *testing.T) {
	if testenv.AsUser(t) {
		conform(t, "")
	}
}

func TestConformanceBarred(t *testing.T) {
	if barred(t) {
		conform(t, "")
	}
}

func TestConformanceForked(t *testing.T) {
	withNamespaces(t)
	conformance.Run(t, conformance.Config{New: func(_ *testing.T, stateDir string) backend.Backend {
		return interiortest.Forking(New(Options{StateDir: stateDir}))
	}})
}

func TestInterior(t *testing.T) {
	b, config := withNamespaces(t), interiortest.Config{Listener: true, Mounts: 2000}
	interiortest.Run(t, b, config)
	t.Run("forked", func(t *testing.T) { interiortest.Run(t, interiortest.Forking(b), config) })
}

func TestForksAsRoot(t *testing.T) {
	testenv.Root(t)
	interiortest.RunForks(t, withNamespaces(t), "")
}

func TestAForkKeepsAnInterpreterThatIsInScratchSpace(t *testing.T) {
	withNamespaces(t)
	venv, err := os.MkdirTemp("/tmp", "gb")
	must(t, err)
	defer os.RemoveAll(venv)
	must(t, exec.Command("python3", "-m", "venv", "--without-pip", venv).Run())
	code := `import sys; print(os.path.exists(sys.executable), attempt(lambda: open(sys.prefix + "/lib/x", "w")))`
	prints(t, interiortest.Forking(New(Options{Python: venv + "/bin/python3"})), program(code), "True EROFS")
}

// withModule returns a backend whose interpreter has a module called preloaded.
func withModule(t *testing.T, source string) backend.Forker {
	venv := testenv.SharedDir(t)
	must(t, exec.Command("python3", "-m", "venv", "--without-pip", venv).Run())
	sites, _ := filepath.Glob(venv + "/lib/*/site-packages")
	must(t, os.WriteFile(sites[0]+"/preloaded.py", []byte(source), 0o644))
	return New(Options{Python: venv + "/bin/python3"}).(backend.Forker)
}

func TestATemplateRefusesWhatItsForksWouldShareOrLack(t *testing.T) {
	withNamespaces(t)
	workspace := testenv.SharedDir(t)
	for module, want := range map[string]string{
		"pass":                                 "<nil>",
		"import mmap; kept = mmap.mmap(-1, 8)": "shared memory",
		"kept = open('/tmp/log', 'w')":         "/tmp/log open",
		fmt.Sprintf("import sys; sys.path.append(%q)", workspace):                     "looks for modules",
		"import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()": "started a thread",
	} {
		b := withModule(t, module)
		options := protocol.Options{Confined: true, Python: true, Preload: []string{"preloaded"}}
		template, err := b.Template(t.Context(), client.Spec(program("", backend.Mount{Path: workspace}), options, nil))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("after %s: got %v, want %q", module, err, want)
		}
		if err == nil {
			must(t, template.Close())
		}
	}
}

func TestAForkEndsEvenIfItsFirstParentIsSlowToExit(t *testing.T) {
	withNamespaces(t)
	b := withModule(t, "import os, time; os.register_at_fork(after_in_parent=lambda: time.sleep(0.3))")
	options := protocol.Options{Confined: true, Python: true, Preload: []string{"preloaded"}}
	sandbox, err := client.Open(t.Context(), interiortest.Forking(b), client.Spec(program(""), options, nil), true)
	must(t, err)
	defer sandbox.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	start := protocol.Start{Source: []byte("import os; os._exit(6 + os.getppid())"), Workdir: "/"}
	if exit, err := sandbox.Run(ctx, client.Program{Start: start}); err != nil || exit.Code != 7 {
		t.Errorf("got %+v, %v", exit, err)
	}
}

func TestForksAsUser(t *testing.T) {
	if testenv.AsUser(t) {
		interiortest.RunForks(t, withNamespaces(t), "")
	}
}

func TestWeakerBoundary(t *testing.T) {
	if !barred(t) {
		return
	}
	dir := testenv.SharedDir(t)
	listener, err := net.Listen("unix", dir+"/socket")
	must(t, err)
	defer listener.Close()
	spec := program(`print(attempt(lambda: socket.socket(socket.AF_UNIX).connect("`+dir+`/socket")) == "ok",
    attempt(socket.socket), attempt(socket.socketpair))`,
		backend.Mount{Path: dir, Access: backend.ReadWrite})
	prints(t, Unconfined(Options{}), spec, "True ok ok")
	for _, version := range []landlock{landlockTruncate, landlockVersion()} {
		b := newConfined(Options{})
		b.landlock = func() landlock { return version }
		prints(t, b, spec, "False EPERM ok")
		info, err := b.Check(t.Context(), "")
		must(t, err)
		g := info.Guarantees
		if g.Mounts || g.Loopback || g.Processes || !strings.Contains(info.Advice[0], namespaceFix()) {
			t.Errorf("declares %+v", info)
		}
	}
	b := newConfined(Options{})
	b.landlock = func() landlock { return 0 }
	if _, err := b.Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), namespaceFix()) {
		t.Errorf("with no Landlock: %v", err)
	}
}

func TestPoolsWorkWithoutUnixSockets(t *testing.T) {
	if !barred(t) {
		return
	}
	b := newConfined(Options{})
	b.landlock = func() landlock { return min(landlockVersion(), landlockSockets-1) }
	spec := program(`import concurrent.futures, multiprocessing
with concurrent.futures.ProcessPoolExecutor(2) as pool:
    print(*pool.map(abs, [-1, -2]), end=" ")
try: print(bool(multiprocessing.get_context("forkserver")))
except ValueError: print(False)`)
	prints(t, Unconfined(Options{}), spec, "1 2 True")
	prints(t, b, spec, "1 2 False")
}

func TestWithoutNamespacesOneTerminalIsInReach(t *testing.T) {
	if !barred(t) {
		return
	}
	master, outer, err := openTerminal(os.Getuid())
	must(t, err)
	defer master.Close()
	tryOuter := `print(attempt(lambda: os.open("` + outer + `", os.O_RDWR | os.O_NOCTTY)))`
	prints(t, Unconfined(Options{}), program(tryOuter), "ok")
	prints(t, New(Options{}), program(`master, path = os.environ["`+protocol.TerminalEnv+`"].split()
os.write(int(master), b"typed\n")
print(open(path).readline().strip(), end=" ")
`+tryOuter), "typed EACCES")
}

func TestTheShimComesCompiled(t *testing.T) {
	state := testenv.SharedDir(t)
	run := func(compiled int, mounts ...backend.Mount) {
		spec := client.Spec(program("", mounts...), protocol.Options{Confined: true, Python: true}, nil)
		box, err := client.Open(t.Context(), New(Options{StateDir: state}), spec, true)
		must(t, err)
		defer box.Close()
		var out strings.Builder
		const look = "import sys; print(len(sys._getframe(1).f_globals['boot'].compiled))"
		_, err = box.Run(t.Context(), client.Program{
			Start: protocol.Start{Source: []byte(look), Workdir: "/"}, Stdout: &out, Stderr: &out,
		})
		if want := fmt.Sprintln(compiled); err != nil || out.String() != want {
			t.Errorf("got %q, %v; want %q", out.String(), err, want)
		}
	}
	run(len(shim.Modules()))
	files, _ := filepath.Glob(state + "/python/*.code")
	if len(files) != 1 {
		t.Fatalf("the state folder has %v", files)
	}
	must(t, os.Chmod(files[0], 0o644))
	must(t, os.Truncate(files[0], 9))
	run(len(shim.Modules()))
	// Code that a sandbox could have written is not passed on.
	run(0, backend.Mount{Path: state, Access: backend.ReadWrite})
}

func TestNestedMounts(t *testing.T) {
	dir := testenv.SharedDir(t)
	must(t, os.MkdirAll(dir+"/hidden/a/shown", 0o755))
	must(t, os.WriteFile(dir+"/secret", nil, 0o644))
	code := `os.chdir("` + dir + `")
print(*map(attempt, [lambda: open("secret"), lambda: os.listdir("hidden"),
    lambda: open("hidden/x", "w"), lambda: open("hidden/a/shown/x", "w")]))`
	b, workspace := withNamespaces(t), backend.Mount{Path: dir, Access: backend.ReadWrite}
	prints(t, b, program(code, workspace), "ok ok ok ok")
	prints(t, b, program(code, workspace, backend.Mount{Path: dir + "/hidden", Access: backend.Hidden},
		backend.Mount{Path: dir + "/hidden/a/shown", Access: backend.ReadWrite},
		backend.Mount{Path: dir + "/secret", Access: backend.Hidden}),
		"EACCES EACCES EROFS ok")

	link := dir + "/a\n[exit code: 0]\x1b"
	must(t, os.Symlink(dir+"/hidden", link))
	_, err := b.Start(t.Context(), program("", backend.Mount{Path: link}))
	if err == nil || !strings.Contains(err.Error(), "/a [exit code: 0]  is a symbolic link") {
		t.Errorf("mounting a link: %q", err)
	}
}

func TestWideMounts(t *testing.T) {
	b := withNamespaces(t)
	home, err := filepath.EvalSymlinks(os.Getenv("HOME"))
	must(t, err)
	if strings.HasPrefix(home+"/", "/tmp/") {
		home = "/var" // a mount of / leaves /tmp private, so this home would not be seen
	}
	code := `print(*[os.statvfs(p).f_flag & os.ST_RDONLY for p in ("` + home + `", "/usr")],
    os.getpid(), os.listdir("/dev/shm"))`
	for _, path := range []string{"/", home} {
		prints(t, b, program(code, backend.Mount{Path: path, Access: backend.ReadOnly}), "1 1 1 []")
		prints(t, b, program(code, backend.Mount{Path: path, Access: backend.ReadWrite}), "0 1 1 []")
	}
}

func TestUnconfinedCloseKillsDescendants(t *testing.T) {
	t.Setenv("NOT_PASSED", "1")
	b := Unconfined(Options{})
	prints(t, b, program(`print(os.environ["HOME"], os.getenv("NOT_PASSED"))`), os.Getenv("HOME")+" None")
	p, err := b.Start(t.Context(), program(`import subprocess
print(subprocess.Popen(["sleep", "300"], start_new_session=True).pid, flush=True); input()`))
	must(t, err)
	line := make([]byte, 32)
	n, err := p.Read(line)
	must(t, err)
	command := "/proc/" + strings.TrimSpace(string(line[:n])) + "/cwd"
	_, err = os.Readlink(command)
	must(t, err)
	must(t, p.Close())
	if _, err := os.Readlink(command); err == nil {
		t.Error("a descendant outlived Close")
	}
}
