package native

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/interiortest"
)

// With no filter, the kernel finds another fault with each of these calls, so none has any effect.
var refusedCalls = []struct {
	name    string
	call    [4]int
	refusal unix.Errno
}{
	{"setns", [4]int{unix.SYS_SETNS, -1}, unix.EPERM},
	{"unshare", [4]int{unix.SYS_UNSHARE, unix.CLONE_NEWUSER | unix.CLONE_PTRACE}, unix.EPERM},
	{"clone", [4]int{unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS}, unix.EPERM},
	{"clone3", [4]int{unix.SYS_CLONE3}, unix.ENOSYS},
	{"io_uring", [4]int{unix.SYS_IO_URING_SETUP}, unix.ENOSYS},
	{"keyctl", [4]int{unix.SYS_KEYCTL, -1}, unix.EPERM},
	{"TIOCSTI", [4]int{unix.SYS_IOCTL, -1, unix.TIOCSTI}, unix.EPERM},
	{"vsock", [4]int{unix.SYS_SOCKET, unix.AF_VSOCK, -1}, unix.EPERM},
	{"netfilter", [4]int{unix.SYS_SOCKET, unix.AF_NETLINK, -1, unix.NETLINK_NETFILTER}, unix.EPERM},
}

// refusesCalls checks that b's programs are refused each of those, and that unconfined ones are not.
func refusesCalls(t *testing.T, b backend.Backend) {
	code := "import ctypes\nlibc = ctypes.CDLL(None, use_errno=True)\n"
	var names []string
	for _, c := range refusedCalls {
		code += fmt.Sprintf("if libc.syscall(%d, %d, %d, %d) < 0 and ctypes.get_errno() == %d: print(%q)\n",
			c.call[0], c.call[1], c.call[2], c.call[3], c.refusal, c.name)
		names = append(names, c.name)
	}
	prints(t, Unconfined(Options{}), program(code), "")
	prints(t, b, program(code), strings.Join(names, "\n"))
}

func TestFilter(t *testing.T) { refusesCalls(t, withNamespaces(t)) }

func TestFilterForked(t *testing.T) { refusesCalls(t, interiortest.Forking(withNamespaces(t))) }

func TestFilterBarred(t *testing.T) {
	if barred(t) {
		refusesCalls(t, New(Options{}))
	}
}
