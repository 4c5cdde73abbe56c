package broker

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// inNamespaces mounts a workspace and a /proc that the test cannot see, and waits. It then confines a child with the
// ruleset that it is sent, sends back the listener, and has the child make calls by absolute paths.
const inNamespaces = `
import ctypes, os, socket, struct, sys
libc, workspace, line = ctypes.CDLL(None), sys.argv[1], socket.socket(fileno=3)
assert libc.mount(b"", workspace.encode(), b"tmpfs", 0, None) == 0 and libc.mount(b"", b"/proc", b"proc", 0, None) == 0
os.chdir(workspace)
kept = open("kept", "w")
print("mounted", flush=True)
code, (ruleset,), _, _ = socket.recv_fds(line, 9999, 1)
if os.fork():
    sys.exit(os.wait()[1] != 0)
code = ctypes.create_string_buffer(code, len(code))
libc.prctl(38, 1, 0, 0, 0)
assert libc.syscall(446, ruleset, 0) == 0
listener = libc.syscall(int(sys.argv[2]), 1, 8, struct.pack("HP", len(code) // 8, ctypes.addressof(code)))
socket.send_fds(line, [b"."], [listener])
os.close(listener)
os.mkdir(workspace + "/d")
os.symlink(workspace + "/d", "link")
file = open("/../.." + workspace + "/link/a", "w")
os.chmod(f"/proc/self/fd/{file.fileno()}", 0o604)
server = socket.socket(socket.AF_UNIX)
server.bind("socket")
server.listen()
socket.socket(socket.AF_UNIX).connect(server.getsockname())
try: os.chmod(f"/proc/1/fd/{kept.fileno()}", 0o604)
except PermissionError: print(*sorted(os.listdir()), *os.listdir("d"))
`

func TestASandboxIsServedFromOutsideItsNamespaces(t *testing.T) {
	if !testenv.AsUser(t) { // Root with no capabilities may not map itself.
		return
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(pair[0])
	var output *bufio.Reader
	var cmd *exec.Cmd
	s := newSandbox(t, func(s *sandbox, config *Config) {
		theirs := os.NewFile(uintptr(pair[1]), "line")
		defer theirs.Close()
		cmd = exec.Command(python(t), "-c", inNamespaces, s.workspace, strconv.Itoa(unix.SYS_SECCOMP))
		cmd.ExtraFiles, cmd.Stderr = []*os.File{theirs}, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
		}
		// Only a dumpable process can write its child's maps.
		must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0))
		defer unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) //nolint:errcheck // It has just worked.
		stdout, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		output = bufio.NewReader(stdout)
		_, err = output.ReadString('\n')
		must(t, err)
		config.Root = fmt.Sprintf("/proc/%d/root", cmd.Process.Pid)
	})
	ruleset, err := s.Ruleset()
	must(t, err)
	defer unix.Close(ruleset)
	must(t, unix.Sendmsg(pair[0], trap.Filter(true), unix.UnixRights(ruleset), nil, 0))
	control := make([]byte, unix.CmsgSpace(4))
	_, _, _, _, err = unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	must(t, err)
	messages, _ := unix.ParseSocketControlMessage(control)
	listener, err := unix.ParseUnixRights(&messages[0])
	must(t, err)
	trap.Serve(listener[0], s.Handle)
	printed, _ := io.ReadAll(output)
	must(t, cmd.Wait())
	s.End()
	expect(t, "output", string(printed), "d kept link socket a\n")
	expect(t, "questions", s.asked,
		[]string{"mkdir d", "symlink link d", "create d/a", "setattr d/a mode", "create socket"})
}
