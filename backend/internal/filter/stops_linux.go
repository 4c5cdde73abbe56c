package filter

import (
	"errors"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Writing are the flags with which opening a file can change it.
const Writing = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// Stopping returns a filter that stops calls for its listener. Those in opens stop only if the argument given there
// has one of the flags in Writing. It refuses the ways in which a program could do the same things unseen.
func Stopping(calls []uint32, opens map[uint32]uint32) []byte {
	const (
		stop        = unix.SECCOMP_RET_USER_NOTIF
		succeed     = unix.SECCOMP_RET_ERRNO
		unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)
	)
	var rules code
	for call, flags := range opens {
		rules = append(rules, on(call, argument(flags), when(bpf.JumpBitsSet, Writing, give(stop)), give(allow))...)
	}
	return assemble(rules, oneOf(stop, calls...),
		oneOf(absent, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER),
		on(unix.SYS_IOCTL, argument(1), oneOf(unsupported, changingIoctls()...), give(allow)),
		// The listener could not read the calls of a process that is not dumpable, as ssh-agent and gpg ask to be.
		on(unix.SYS_PRCTL, argument(0), on(unix.PR_SET_DUMPABLE, argument(1), oneOf(succeed, 0)), give(allow)))
}

// Stopped reports whether this process is itself under such a filter. Without one, this call would give EBADF.
func Stopped() bool { return errors.Is(unix.IoctlSetInt(-1, unix.FS_IOC_SETFLAGS, 0), unix.EOPNOTSUPP) }

// changingIoctls lists the requests that change a file or a folder through a descriptor that is open only for reading.
func changingIoctls() []uint32 {
	const (
		setVersion, setExt4Version = 0x40087602, 0x40086604
		setExtendedFlags           = 0x401c5820
	)
	// These make and remove subvolumes and snapshots, which are folders.
	btrfs := []uint32{0x50009401, 0x5000940e, 0x5000940f, 0x50009417, 0x50009418, 0x5000943f, 0x4008941a}
	return slices.Concat(btrfs, []uint32{
		unix.FS_IOC_SETFLAGS, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY,
		setVersion, setExt4Version, setExtendedFlags,
	})
}
