package dsh_test

import (
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestRestartThenDSHKilled(t *testing.T) {
	t.Parallel()
	h := installed(t, on(t, "docker")).start("DSH_PERMISSION_MODE=danger-full-access")
	h.expect("python", object{"code": testenv.Holder("first"), "run_in_background": true}, "python-1")
	h.send("python", object{"code": testenv.Holder("second")})
	h.awaitHeld("first", true)
	h.awaitHeld("second", true)
	must(t, syscall.Kill(h.child(), syscall.SIGKILL))
	contains(t, h.result(), "Error: glovebox stopped (SIGKILL)")
	h.expect("job_output", object{"job_id": "python-1", "wait": true}, "[status: failed, glovebox stopped")
	h.awaitHeld("first", false)
	h.awaitHeld("second", false)

	h.expect("python", object{"code": "print('back')"}, "back", "was lowered to the ceiling, workspace-write")
	h.expect("python", object{"code": testenv.Holder("job"), "run_in_background": true}, "python-2")
	h.send("python", object{"code": testenv.Holder("call")})
	h.awaitHeld("job", true)
	h.awaitHeld("call", true)
	child := h.child()
	if count := testenv.Containers(t, h.workspace); count < 2 {
		t.Errorf("%d containers hold the two programs", count)
	}
	must(t, h.cmd.Process.Kill())
	h.awaitNothingLeft(child, "job", "call")
}

func TestMissingBinaryThenEngine(t *testing.T) {
	t.Parallel()
	tools := object{"python": "py", "http_request": false}
	h := installed(t, object{"args": []string{"--backend", "docker"}, "tools": tools})
	bin := testenv.SharedDir(t)
	h.start("PATH="+bin+":"+testenv.Need(t, "NODE_BIN")+":/usr/bin:/bin", "DOCKER_HOST=unix://"+bin+"/no-engine")
	if h.description("python") != "(absent)" || h.description("http_request") != "(absent)" {
		t.Errorf("the tools are %+v", h.last.Tools)
	}
	contains(t, h.description("py"), "could not start")
	h.expect("py", object{"code": "1"}, "Error: cannot start glovebox", "PATH", `"command"`)

	must(t, os.Symlink(testenv.Binary(t), bin+"/glovebox"))
	config := h.home + "/glovebox/config.toml"
	h.write(config, "memroy = '1GiB'")
	h.expect("py", object{"code": "1"}, "Error: glovebox stopped", `unknown key "memroy"`)

	must(t, os.Remove(config))
	// With a container backend named, DSH's own sandbox is no way out.
	h.expect("py", object{"code": writes("ran")}, "Error: ", "no-engine")
	h.has("ran", "(absent)")
	testenv.Await(t, "the tool is described", func() bool {
		h.call("job_list", object{})
		return strings.HasPrefix(h.description("py"), "Run")
	})
	contains(t, h.description("py"), "It has no network. ")
	h.finish()
}

func TestNameTaken(t *testing.T) {
	t.Parallel()
	h := installed(t, on(t, "native"))
	h.rows = append(h.rows, object{"insert": []object{{"id": "squatter", "name": abs(t, "testdata/squatter.js")}}})
	h.start()
	h.expect("python", object{}, "from another plugin")
	h.expect("http_request", object{"url": "ftp://x"}, "invalid")
	contains(t, h.output(), "glovebox: python is left out", "rename")
	h.finish()
}

// withoutSeccomp makes the kernel seem to lack seccomp and Landlock, for the
// processes that this test starts. Its thread has the filter, and ends with it.
func withoutSeccomp(t *testing.T) {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_SECCOMP, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_LANDLOCK_RESTRICT_SELF, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}
	must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Fatal(errno)
	}
}

// On such a kernel the native backend cannot confine, as on macOS,
// while DSH's wrapper, bubblewrap, still can.
func TestUnderDSHsOwnSandbox(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "bwrap")
	h := installed(t, object{"command": testenv.Binary(t)})
	outside, err := os.MkdirTemp("/var/tmp", "gbtest")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(outside) })

	withoutSeccomp(t)
	h.start("DOCKER_HOST=unix://"+h.home+"/no-engine", "DSH_PERMISSION_MODE=read-only")

	const partial = "[sandbox: partial enforcement"
	h.expect("python", object{"code": "print(6 * 7)"}, "42\n", partial)
	h.expect("python", object{"code": writes("a")}, deniedReadOnly, hint, partial)
	h.has("a", "(absent)")
	h.expect("python", escalated(writes("a"), "workspace-write", "say yes"), partial)
	h.has("a", "written")
	h.expect("python", escalated(writes(outside+"/a"), "workspace-write", "say yes"),
		"denied under workspace-write mode", partial)
	h.has(outside+"/a", "(absent)")
	h.call("python", escalated(writes(outside+"/a"), "danger-full-access", "say yes"))
	h.has(outside+"/a", "written")

	h.expect("python", escalated(testenv.Holder("abort-me"), "workspace-write", "say yes"), "aborted")
	h.awaitHeld("abort-me", false)
	h.send("python", escalated(testenv.Holder("call"), "workspace-write", "say yes"))
	h.awaitHeld("call", true)
	must(t, h.cmd.Process.Kill())
	h.awaitHeld("call", false)
}
