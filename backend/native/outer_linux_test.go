package native

import (
	"os"
	"os/exec"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// withFilter runs its arguments under a seccomp filter, once the code before it has set instructions and flags.
const withFilter = `
import ctypes, os, struct, subprocess, sys
libc = ctypes.CDLL(None)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
libc.prctl(38, 1, 0, 0, 0)
seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
libc.syscall(seccomp, 1, flags, struct.pack("HP", len(instructions), ctypes.addressof(code)))
sys.exit(subprocess.call(sys.argv[1:]))`

// conformUnder runs the test again under a filter, and there the suite, but for the cases that match skip. inEffect
// tells from a sandbox's Info that the filter has taken something away.
func conformUnder(t *testing.T, filter, skip string, inEffect func(backend.Info) bool) {
	const marker = "GLOVEBOX_TEST_FILTERED"
	b := withNamespaces(t)
	if os.Getenv(marker) == "" {
		cmd := exec.Command("python3", "-c", filter+withFilter,
			os.Args[0], "-test.run", "^"+t.Name()+"$", "-test.skip", "//("+skip+")")
		cmd.Env = append(os.Environ(), marker+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	if info, err := b.Check(t.Context(), ""); err != nil || !inEffect(info) {
		t.Fatalf("the backend says %+v, %v", info, err)
	}
	t.Run("ordinary", func(t *testing.T) { conform(t, "") })
	t.Run("forked", TestConformanceForked)
}

// A process can be under only one listener. With none, the guest holds the allowed ports ahead, and only gVisor lets a
// program's server share one.
func TestConformanceUnderAnotherListener(t *testing.T) {
	const listener = "instructions, flags = [(6, 0, 0, 0x7FFF0000)], 8"
	conformUnder(t, listener, "^a_command's_last_words|^a_socket_reaches_the_host_only",
		func(info backend.Info) bool { return !info.Guarantees.Changes })
}

// There the race between a path's check and its use is a declared gap.
func TestConformanceWithoutLandlock(t *testing.T) {
	testenv.Extended(t)
	const absent = "instructions = (32, 0, 0, 0), (21, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000); flags = 0"
	conformUnder(t, absent, "^random_attacks", func(backend.Info) bool { return landlockVersion() == 0 })
}
