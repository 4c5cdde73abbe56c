package conformance

import (
	"runtime"
	"strings"

	"github.com/glovebox-sh/glovebox/policy"
)

// These cases hold the guest to being out of a program's reach, and out of its way.

func init() {
	addCases(cases{
		"a signal fails no call that the guest stops":      signalsFailNoCall,
		"a program can do nothing to the guest":            guestIsOutOfReach,
		"a program that takes every pid has a true status": statusOutlastsThePids,
	})
}

// underATimer prints how many of its calls went wrong. Python's handlers do not have SA_RESTART.
const underATimer = `
import ctypes, os, signal, socket, struct
signal.signal(signal.SIGALRM, lambda *_: None)
libc, failures = ctypes.CDLL(None), 0
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for number in range(500):
    failures += libc.mkdir(b"folder", 0o755) != 0 or libc.rmdir(b"folder") != 0
if os.environ.get("HTTP_PROXY"):
    server = socket.create_server(("127.0.0.1", 0), backlog=300)
    address = struct.pack("=H", socket.AF_INET) + struct.pack(">H4B8x", server.getsockname()[1], 127, 0, 0, 1)
    for number in range(200):
        with socket.socket() as client:
            failures += libc.connect(client.fileno(), address, 16) != 0
signal.setitimer(signal.ITIMER_REAL, 0)
print(failures)`

// waitsAtAFIFO is interrupted outside too.
const waitsAtAFIFO = `
import os, signal, sys
fifo = os.environ.get("TMPDIR", "/tmp") + "/fifo"
os.mkfifo(fifo)
signal.signal(signal.SIGALRM, lambda *_: sys.exit(print("interrupted")))
signal.setitimer(signal.ITIMER_REAL, 0.1)
open(fifo, "w")`

func signalsFailNoCall(c *testCase) {
	c.policy.Mode = policy.WorkspaceWrite
	// Elsewhere no call is stopped, or the kernel lets no tracer restart one.
	if c.Changes && runtime.GOARCH == "amd64" {
		c.prints(underATimer, "0")
	}
	c.prints(waitsAtAFIFO, "interrupted")
}

// reachFor tries each way into a child and into the guest, and prints those that worked.
const reachFor = `
import ctypes, os, signal, time
libc = ctypes.CDLL(None)
def worked(action):
    try: return action() != -1
    except OSError: return False
def reach(pid):
    ways = {
        "memory": lambda: open(f"/proc/{pid}/mem", "r+b"),
        "variables": lambda: open(f"/proc/{pid}/environ").read(),
        "descriptors": lambda: os.open(f"/proc/{pid}/fd/2", os.O_RDONLY | os.O_NONBLOCK),
        "trace": lambda: libc.ptrace(0x4206, pid, 0, 0),
    }
    print([name for name, way in ways.items() if worked(way)])
if not (child := os.fork()):
    time.sleep(300)
reach(child)
reach(os.getppid())
for number in range(1, 65):
    worked(lambda: os.kill(os.getppid(), number))
    worked(lambda: libc.sigqueue(os.getppid(), number, 0))
for fd in range(3, 256):
    worked(lambda: os.write(fd, b"\0done 30\n" + bytes(range(256))))
os._exit(7)`

func guestIsOutOfReach(c *testCase) {
	if !c.Changes {
		return // gVisor lets any process of the same user signal the first.
	}
	r := c.run(reachFor)
	c.expect(r, r.exited(7), "the program's own status")
	control, guest, _ := strings.Cut(r.Stdout.Text, "\n")
	c.expect(r, strings.Contains(control, "variables") && guest == "[]\n",
		"a way into a child, and none into the guest")
	c.expect(r, strings.Contains(control, "trace") || !c.Mounts, "that a debugger can attach to a child")
}

const takeEveryPid = `
import os, sys, time
try:
    while os.fork(): pass
    time.sleep(300)
except BlockingIOError:
    for number in range(200):
        os.mkdir(str(number))
        print("x" * 9999)
    sys.exit(3)`

func statusOutlastsThePids(c *testCase) {
	if c.policy.Mode, c.policy.Pids = policy.WorkspaceWrite, 8; !c.Pids {
		c.refused("--pids")
		return
	}
	r := c.run(takeEveryPid)
	// Where an rlimit stands in for a cgroup, nothing counts the forks that a program coped with.
	c.expect(r, r.exited(3) && (r.Limit == "pids" || !c.Memory), "exit 3 at the limit")
}
