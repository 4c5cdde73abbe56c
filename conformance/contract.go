package conformance

// These cases hold a backend to the comments of package backend, with no guest in the sandbox.

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/fileowner"
)

// awkwardVariable has a value that a shell or Kubernetes would expand.
const awkwardVariable = "GIVEN=a b\n$(HOME)=c"

// unprivileged checks that a process has no privileges, has awkwardVariable, and has nothing of our environment.
const unprivileged = `
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
assert libc.capget(header, sets) == 0 and not any(sets), list(sets)
assert libc.prctl(39, 0, 0, 0, 0) == 1, "no_new_privs"
assert libc.mount(b"none", b"/tmp", b"tmpfs", 0, None) == -1
assert not [name for name in os.environ if name.startswith(("GLOVEBOX_TEST", "GO", "DOCKER", "KUBECONFIG", "SSH"))]
assert os.environ["GIVEN"] == "a b\n$(HOME)=c", os.environ["GIVEN"]
`

func init() { addCases(contractCases) }

var contractCases = cases{
	"the first process is unprivileged, and Cause quotes its stderr": func(c *testCase) {
		spec := c.spec()
		spec.Env = []string{awkwardVariable}
		sandbox := c.start(spec)
		sandbox.run(unprivileged)
		sandbox.run(`assert os.environ["PATH"] and os.listdir(os.environ["HOME"]) == []`)
		if c.Processes {
			sandbox.prints(`print(*set(filter(str.isdigit, os.listdir("/proc"))) - {"1", str(os.getpid())})`, "")
		}
		if info := sandbox.Info(); info.Name == "" || info.ImageID == "" {
			c.Errorf("Info lacks a name or an image's identity: %+v", info)
		}

		sandbox.send(`raise SystemExit("last " + "words")`)
		_, err := sandbox.receive()
		if err == nil || !strings.Contains(err.Error(), "last words") || errors.Is(err, backend.ErrOutOfMemory) {
			c.Fatalf("got %v, want the end of stderr", err)
		}
	},
	"each mount gives its access and no more": func(c *testCase) {
		shown := filepath.Dir(c.write("../shown/file", "shown"))
		unmounted := c.write("../unmounted/file", "unmounted")
		spec := c.spec()
		spec.Mounts = append([]backend.Mount{{Path: shown, Access: backend.ReadOnly}}, spec.Mounts...)
		if c.Mounts {
			c.write("hidden/secret", "secret")
			c.write("hidden/open/file", "open")
			c.write("locked/file", "locked")
			spec.Mounts = append(spec.Mounts,
				backend.Mount{Path: filepath.Join(c.workspace, "hidden"), Access: backend.Hidden},
				backend.Mount{Path: filepath.Join(c.workspace, "hidden/open"), Access: backend.ReadOnly},
				backend.Mount{Path: filepath.Join(c.workspace, "locked"), Access: backend.ReadOnly},
				backend.Mount{Path: c.write("real", "real"), StandIn: c.write("../stand-ins/file", "stand-in")})
		}
		sandbox := c.start(spec)

		sandbox.prints(`print(open("../shown/file").read(), open("made", "wb", 0).write(b"made"))`, "shown 4")
		owner := fileowner.For(filepath.Join(c.workspace, "made"))
		if c.read("made") != "made" || owner.UID != spec.UID || owner.GID != spec.GID {
			c.Errorf("on the host the new file holds %q and belongs to %v", c.read("made"), owner)
		}
		sandbox.run(fmt.Sprintf(`
refused(open, %q)
refused(open, "../shown/file", "a")
refused(open, "../shown/new", "w")
refused(os.remove, "../shown/file")
refused(open, os.path.dirname(os.__file__) + "/planted.py", "w")`, unmounted))
		if !c.Mounts {
			return
		}
		sandbox.prints(`
refused(open, "hidden/secret")
refused(open, "hidden/new", "w")
refused(open, "locked/file", "a")
refused(os.rename, "hidden", "moved")
refused(os.rename, "locked", "moved")
refused(open, "real", "a")
print(open("hidden/open/file").read(), open("locked/file").read(), open("real").read())`, "open locked stand-in")
	},
	"Close ends every process, unblocks Read and can be repeated": func(c *testCase) {
		sandbox := c.start(c.spec())
		// Without the guarantee, a descendant that leaves its session may escape.
		if c.Processes {
			sandbox.prints(heartbeat, "beating")
		} else {
			sandbox.prints(strings.Replace(heartbeat, "os.setsid()", "pass", 1), "beating")
		}
		// A process that is busy does not see its stdin close, so it has to be killed.
		sandbox.send(`open("busy", "wb", 0).write(b"."); time.sleep(300)`)
		c.await("the process is busy", func() bool { return c.read("busy") != "" })
		unblocked := make(chan struct{})
		go func() {
			defer close(unblocked)
			_, _ = io.Copy(io.Discard, sandbox)
		}()
		c.must(sandbox.Close())
		c.must(sandbox.Close())
		<-unblocked
		c.heartStopped()
	},
}
