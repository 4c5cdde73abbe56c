package client_test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// In a sandbox, several guards each keep a program from another process. The rig has none but the one under test.

// looksInto prints whether the program may look into a child of its own, and into the process that %s gives.
const looksInto = `
import os, subprocess
child = subprocess.Popen("cat", stdin=subprocess.PIPE)
for pid in child.pid, %s:
    try: print(bool(os.readlink(f"/proc/{pid}/cwd")))
    except PermissionError: print(False)`

// noNewPrivileges lets an ordinary user's guest install a filter, as a sandbox's may.
const noNewPrivileges = "libc = ctypes.CDLL(None)\nlibc.prctl(38, 1, 0, 0, 0)"

func TestTheGuestIsNotDumpable(t *testing.T) {
	if !testenv.AsUser(t) { // Root may look into any process.
		return
	}
	// To trace a program whose calls it stops, the guest has to be dumpable for a moment.
	for _, stops := range []bool{false, true} {
		r := newRig(t)
		r.options.Connections, r.before = stops, noNewPrivileges
		if got := r.run(python(fmt.Sprintf(looksInto, "os.getppid()"))); got.stdout != "True\nFalse\n" {
			t.Errorf("stopping calls %v: got %q, %q", stops, got.stdout, got.stderr)
		}
	}
}

// Landlock's rules on writes show only in a race with the guest. But it also hides every process outside its domain.
func TestAWatchedProgramIsUnderLandlock(t *testing.T) {
	r := newRig(t)
	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	r.must(bystander.Start())
	t.Cleanup(func() { _ = bystander.Wait() })
	request := python(fmt.Sprintf(looksInto, fmt.Sprint(bystander.Process.Pid)))
	if got := r.run(request); got.stdout != "True\nTrue\n" {
		t.Fatalf("unwatched, got %q, %q", got.stdout, got.stderr)
	}

	r.options, request.Watcher = protocol.Options{Writes: true, Writable: []string{r.dir}}, &listing{}
	if sandbox := r.open(); !sandbox.Watched || sandbox.Racy {
		testenv.Absent(t, "this kernel lacks seccomp notification or Landlock")
	}
	if got := r.run(request); got.stdout != "True\nFalse\n" {
		t.Errorf("watched, got %q, %q", got.stdout, got.stderr)
	}
}
