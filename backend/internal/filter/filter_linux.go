package filter

import (
	"slices"
	"sync"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Namespaces are the CLONE_ flags of every namespace that a sandbox has.
const Namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Namespaced returns the filter of a sandbox that has namespaces.
func Namespaced() []byte { return assemble(noMounts(), noKernelAccess(), ownNetwork()) }

// Template returns the filter of a template, whose forks have yet to make their namespaces and mounts.
func Template() []byte { return assemble(noKernelAccess(), ownNetwork()) }

// Forked returns the filter that a fork adds to its template's once it has made them. It goes on with next, if that is
// not nil, since one filter costs half as much to install as two.
func Forked(next []byte) []byte {
	own := forked()
	if next != nil {
		own = own[:len(own)-unix.SizeofSockFilter] // The last instruction allows all that is left.
	}
	return slices.Concat(own, next)
}

var forked = sync.OnceValue(func() []byte { return assemble(noMounts()) })

// Sealed returns the filter that takes the network from a sandbox which has a real interface.
func Sealed() []byte {
	return assemble(oneOf(absent, unix.SYS_IO_URING_SETUP), onlyUnix(unix.SYS_SOCKET), onlyUnix(unix.SYS_SOCKETPAIR))
}

// Shared returns the filter of a sandbox that shares the host's namespaces. unixSockets
// says that Landlock keeps it from the host's Unix sockets, so that it may make its own.
func Shared(unixSockets bool) []byte {
	sockets := socketPairsOnly()
	if unixSockets {
		sockets = slices.Concat(onlyUnix(unix.SYS_SOCKET), onlyUnix(unix.SYS_SOCKETPAIR))
	}
	return assemble(noMounts(), noKernelAccess(), sockets, noHostObjects())
}

// noMounts refuses to make or enter a namespace, and to add a mount.
func noMounts() code {
	newNamespace := when(bpf.JumpBitsSet, Namespaces|unix.CLONE_NEWTIME, give(refuse))
	return slices.Concat(
		oneOf(refuse, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR),
		on(unix.SYS_UNSHARE, argument(0), newNamespace, give(allow)))
}

// noKernelAccess refuses the parts of the kernel that no ordinary program needs.
func noKernelAccess() code {
	return slices.Concat(
		// A filter cannot read clone3's flags. Callers fall back to clone, and from io_uring to plain I/O.
		oneOf(absent, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER),
		oneOf(refuse,
			unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG,
			unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_KEYCTL, unix.SYS_ADD_KEY,
			unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD,
			unix.SYS_FANOTIFY_INIT, unix.SYS_SYSLOG, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
			unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD,
			unix.SYS_KEXEC_FILE_LOAD, unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF),
		on(unix.SYS_CLONE, argument(0), when(bpf.JumpBitsSet, Namespaces, give(refuse)), give(allow)),
		on(unix.SYS_IOCTL, argument(1), oneOf(refuse, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD), give(allow)))
}

// noHostObjects refuses the calls that, with no namespaces, would reach the host's IPC objects and processes.
func noHostObjects() code {
	return slices.Concat(
		oneOf(refuse,
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
			unix.SYS_SEMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
			unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK),
		on(unix.SYS_PRLIMIT64, argument(0), oneOf(allow, 0), give(refuse)))
}

// ownNetwork allows Unix, IP and route sockets.
func ownNetwork() code {
	routes := on(unix.AF_NETLINK, argument(2), oneOf(allow, unix.NETLINK_ROUTE), give(refuse))
	return slices.Concat(
		on(unix.SYS_SOCKET, argument(0), oneOf(allow, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6), routes, give(refuse)),
		onlyUnix(unix.SYS_SOCKETPAIR))
}

func onlyUnix(call uint32) code {
	return on(call, argument(0), oneOf(allow, unix.AF_UNIX), give(refuse))
}

// socketPairsOnly allows only sockets that are born connected. One of a datagram pair could still send anywhere.
func socketPairsOnly() code {
	const typeMask = 0xf
	withoutFlags := code{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: typeMask}}
	streams := on(unix.AF_UNIX, argument(1), withoutFlags, oneOf(allow, unix.SOCK_STREAM, unix.SOCK_SEQPACKET))
	return slices.Concat(oneOf(refuse, unix.SYS_SOCKET), on(unix.SYS_SOCKETPAIR, argument(0), streams, give(refuse)))
}
