package broker

import (
	"time"

	"golang.org/x/sys/unix"
)

// performLegacy is perform for the calls that newer architectures do without.
func (r *request) performLegacy() error {
	a := r.call.Args
	switch r.call.Number {
	case unix.SYS_OPEN:
		return r.open(named(a[0]), int(int32(a[1])), uint32(a[2]))
	case unix.SYS_CREAT:
		return r.open(named(a[0]), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, uint32(a[1]))
	case unix.SYS_MKDIR:
		return r.mkdir(named(a[0]), uint32(a[1]))
	case unix.SYS_MKNOD:
		return r.mknod(named(a[0]), uint32(a[1]))
	case unix.SYS_SYMLINK:
		return r.symlink(a[0], named(a[1]))
	case unix.SYS_LINK:
		return r.link(named(a[0]), named(a[1]), 0)
	case unix.SYS_UNLINK:
		return r.remove(named(a[0]), 0)
	case unix.SYS_RMDIR:
		return r.remove(named(a[0]), unix.AT_REMOVEDIR)
	case unix.SYS_RENAME:
		return r.rename(named(a[0]), named(a[1]), 0)
	case unix.SYS_CHMOD:
		return r.chmod(named(a[0]), uint32(a[1]))
	case unix.SYS_CHOWN:
		return r.chown(named(a[0]), a[1], a[2])
	case unix.SYS_LCHOWN:
		return r.chown(named(a[0]).with(unix.AT_SYMLINK_NOFOLLOW), a[1], a[2])
	case unix.SYS_UTIME:
		return r.setTimes(named(a[0]), a[1], time.Second)
	case unix.SYS_UTIMES:
		return r.setTimes(named(a[0]), a[1], time.Microsecond)
	case unix.SYS_FUTIMESAT:
		return r.setTimes(at(a[0], a[1]), a[2], time.Microsecond)
	}
	return errContinue
}
