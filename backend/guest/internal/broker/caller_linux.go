package broker

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A caller keeps two descriptors for the thread that made the latest call, since the next is likely to be its too.
// Each is 0 until it is needed. They go stale if the thread ends, even if another gets its number.
type caller struct{ pid, status, pidfd int }

// reset closes the descriptors, and makes c stand for another thread.
func (c *caller) reset(pid int) {
	for _, fd := range []int{c.status, c.pidfd} {
		if fd > 0 {
			_ = unix.Close(fd)
		}
	}
	*c = caller{pid: pid}
}

// proc returns the path of one of the calling thread's entries in /proc.
func (r *request) proc(name string) string { return "/proc/" + strconv.Itoa(r.call.Pid) + "/" + name }

// readProc returns the start of one of the calling thread's files in /proc.
func (r *request) readProc(name string) (string, error) {
	fd, err := unix.Open(r.proc(name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	return readStart(fd)
}

func readStart(fd int) (string, error) {
	var content [4096]byte
	n, err := unix.Pread(fd, content[:], 0)
	return string(content[:max(n, 0)]), err
}

// status is readProc for the file of that name.
func (r *request) status() (string, error) {
	if r.caller.status > 0 {
		if content, err := readStart(r.caller.status); err == nil {
			return content, nil
		}
		r.caller.reset(r.call.Pid)
	}
	var err error
	if r.caller.status, err = unix.Open(r.proc("status"), unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return "", err
	}
	return readStart(r.caller.status)
}

// field returns the last number in a line of a file such as /proc/PID/status.
func field(content, name string, base int) uint64 {
	_, rest, _ := strings.Cut(content, "\n"+name+":\t")
	values, _, _ := strings.Cut(rest, "\n")
	number, _ := strconv.ParseUint(values[strings.LastIndexByte(values, '\t')+1:], base, 64)
	return number
}

// duplicate returns a copy of one of the program's descriptors. Container engines refuse that, and so do kernels
// before Linux 6.9 for any thread but a process's first.
func (r *request) duplicate(fd int) (int, error) {
	if r.caller.pidfd == 0 {
		var err error
		if r.caller.pidfd, err = unix.PidfdOpen(r.call.Pid, unix.PIDFD_THREAD); errors.Is(err, unix.EINVAL) {
			r.caller.pidfd, err = unix.PidfdOpen(r.call.Pid, 0)
		}
		if err != nil {
			r.caller.pidfd = -1
		}
	}
	own, err := r.closeLater(unix.PidfdGetfd(r.caller.pidfd, fd, 0))
	if errors.Is(err, unix.ESRCH) {
		r.caller.reset(r.call.Pid)
	}
	return own, err
}

// borrow opens what one of the program's descriptors is open on, or its current folder.
func (r *request) borrow(fd int) (int, error) {
	if fd == unix.AT_FDCWD {
		return r.closeLater(openPath(unix.AT_FDCWD, r.proc("cwd"), 0))
	}
	own, err := r.duplicate(fd)
	if err != nil {
		own, err = r.closeLater(openPath(unix.AT_FDCWD, r.proc("fd/"+strconv.Itoa(fd)), 0))
	}
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return own, err
}

// borrowOpen is borrow for a call that takes no descriptor that was opened with O_PATH.
func (r *request) borrowOpen(fd int) (int, error) {
	if own, err := r.duplicate(fd); err == nil {
		if flags, _ := unix.FcntlInt(uintptr(own), unix.F_GETFL, 0); flags&unix.O_PATH != 0 {
			return -1, unix.EBADF
		}
		return own, nil
	}
	// The link in /proc of such a descriptor has no permissions.
	var link unix.Stat_t
	if unix.Lstat(r.proc("fd/"+strconv.Itoa(fd)), &link) != nil || link.Mode&0o700 == 0 {
		return -1, unix.EBADF
	}
	return r.borrow(fd)
}
