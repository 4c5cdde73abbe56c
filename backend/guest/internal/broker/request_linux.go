package broker

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
)

// A request is one attempt at a stopped call.
type request struct {
	*Broker
	call *trap.Call
	// texts are the strings that were read from the program, with their addresses.
	texts []text
	// temporary are the descriptors to close afterwards.
	temporary []int
	// escapesLandlock says that the call must not go on: it truncates with no descriptor for writing, which Landlock
	// ignores before Linux 6.2.
	escapesLandlock bool
	// source is the file that a link or a rename starts from.
	source *place
	// openFlags are those of a call that opens a file, and result is the descriptor for it, or -1.
	openFlags, result int
}

type text struct {
	address uint64
	value   string
}

// perform makes the call, unless it returns why not.
func (r *request) perform() error {
	const nofollow = unix.AT_SYMLINK_NOFOLLOW
	a := r.call.Args
	switch r.call.Number {
	case unix.SYS_OPENAT:
		return r.open(at(a[0], a[1]), int(int32(a[2])), uint32(a[3]))
	case unix.SYS_OPENAT2:
		return r.openHow(at(a[0], a[1]), a[2], a[3])
	case unix.SYS_TRUNCATE:
		return r.truncate(named(a[0]), int64(a[1]))
	case unix.SYS_MKDIRAT:
		return r.mkdir(at(a[0], a[1]), uint32(a[2]))
	case unix.SYS_MKNODAT:
		return r.mknod(at(a[0], a[1]), uint32(a[2]))
	case unix.SYS_SYMLINKAT:
		return r.symlink(a[0], at(a[1], a[2]))
	case unix.SYS_LINKAT:
		return r.link(at(a[0], a[1]), at(a[2], a[3]), uint32(a[4]))
	case unix.SYS_UNLINKAT:
		return r.remove(at(a[0], a[1]), uint32(a[2]))
	case unix.SYS_RENAMEAT:
		return r.rename(at(a[0], a[1]), at(a[2], a[3]), 0)
	case unix.SYS_RENAMEAT2:
		return r.rename(at(a[0], a[1]), at(a[2], a[3]), uint32(a[4]))
	case unix.SYS_FCHMOD:
		return r.chmod(descriptor(a[0]), uint32(a[1]))
	case unix.SYS_FCHMODAT:
		return r.chmod(at(a[0], a[1]), uint32(a[2]))
	case unix.SYS_FCHMODAT2:
		return r.chmod(at(a[0], a[1]).with(a[3]), uint32(a[2]))
	case unix.SYS_FCHOWN:
		return r.chown(descriptor(a[0]), a[1], a[2])
	case unix.SYS_FCHOWNAT:
		return r.chown(at(a[0], a[1]).with(a[4]), a[2], a[3])
	case unix.SYS_UTIMENSAT:
		return r.setTimes(at(a[0], a[1]).with(a[3]), a[2], time.Nanosecond)
	case unix.SYS_SETXATTR:
		return r.setXattr(named(a[0]), a[1], a[2], a[3], uint32(a[4]))
	case unix.SYS_LSETXATTR:
		return r.setXattr(named(a[0]).with(nofollow), a[1], a[2], a[3], uint32(a[4]))
	case unix.SYS_FSETXATTR:
		return r.setXattr(descriptor(a[0]), a[1], a[2], a[3], uint32(a[4]))
	case unix.SYS_REMOVEXATTR:
		return r.changeXattr(named(a[0]), a[1], unix.Removexattr)
	case unix.SYS_LREMOVEXATTR:
		return r.changeXattr(named(a[0]).with(nofollow), a[1], unix.Removexattr)
	case unix.SYS_FREMOVEXATTR:
		return r.changeXattr(descriptor(a[0]), a[1], unix.Removexattr)
	case unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT:
		return unix.ENOSYS // As before Linux 6.13.
	case unix.SYS_BIND:
		return r.bind(int(int32(a[0])), a[1], int(int32(a[2])))
	case unix.SYS_CONNECT:
		return r.connect(int(int32(a[0])), a[1], int(int32(a[2])))
	}
	return r.performLegacy()
}

func (r *request) readString(address uint64) (string, error) {
	value, err := r.call.String(address)
	r.texts = append(r.texts, text{address, value})
	return value, err
}

// closeLater has a descriptor closed when the request is over.
func (r *request) closeLater(fd int, err error) (int, error) {
	if err == nil {
		r.temporary = append(r.temporary, fd)
	}
	return fd, err
}

// processWide guards the umask and the current folder, which all of a guest's Brokers share.
var processWide sync.Mutex

// withUmask calls create under the program's umask. The kernel has to apply it, since a default ACL overrides it.
func (r *request) withUmask(create func() error) error {
	status, err := r.status()
	if err != nil {
		return err
	}
	processWide.Lock()
	defer processWide.Unlock()
	// No process may be started meanwhile, and inherit it.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	mask := int(field(status, "Umask", 8))
	if own := unix.Umask(mask); own != mask {
		defer unix.Umask(own)
	}
	return create()
}

// succeed gives the program the result. Before Linux 5.19 a signal may have interrupted its wait, and the call then
// starts again. It must not be made twice, so the result is kept for resume.
func (r *request) succeed() {
	var err error
	if r.result < 0 {
		err = r.call.Return(0)
	} else {
		err = r.call.ReturnFD(r.result, r.openFlags&unix.O_CLOEXEC != 0)
	}
	for pid, earlier := range r.interrupted {
		if pid == r.call.Pid && err != nil || !earlier.alive() {
			earlier.release()
			delete(r.interrupted, pid)
		}
	}
	if errors.Is(err, unix.ENOENT) && r.alive() {
		r.interrupted[r.call.Pid] = r
	} else {
		r.release()
	}
}

func (r *request) alive() bool { return unix.Access(r.proc("cwd"), unix.F_OK) == nil }

func (r *request) release() {
	if r.result >= 0 {
		_ = unix.Close(r.result)
	}
}

// resume reports whether this call was made already, and if so takes over its result.
func (r *request) resume() bool {
	earlier := r.interrupted[r.call.Pid]
	if earlier == nil || earlier.call.Number != r.call.Number || earlier.call.Args != r.call.Args {
		return false
	}
	for _, text := range earlier.texts {
		if value, _ := r.call.String(text.address); value != text.value {
			return false
		}
	}
	delete(r.interrupted, r.call.Pid)
	r.texts, r.openFlags, r.result = earlier.texts, earlier.openFlags, earlier.result
	return true
}

// retry tries a call again soon that would have blocked, which would tie up one of the guest's few threads.
// A call that has been received ignores signals, so this ends it for one, as the kernel would.
func (r *request) retry() {
	const interval, restartIfHandlerAllows = 2 * time.Millisecond, unix.Errno(512) // ERESTARTSYS
	time.AfterFunc(interval, func() {
		if !r.call.Waiting() {
			return
		}
		status, _ := r.readProc("status")
		pending := field(status, "SigPnd", 16)
		if field(status, "Tgid", 10) == uint64(r.call.Pid) { // The first thread is offered the process's signals.
			pending |= field(status, "ShdPnd", 16)
		}
		if pending&^field(status, "SigBlk", 16) != 0 {
			_ = r.call.Fail(restartIfHandlerAllows)
		} else {
			r.Handle(r.call)
		}
	})
}
