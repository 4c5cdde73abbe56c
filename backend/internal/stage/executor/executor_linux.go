package executor

import (
	"syscall"
	"unsafe"
)

const (
	// signalsFD becomes readable when a child ends. Those above it last only as long as a script.
	signalsFD = FD + 1

	sysCloseRange, closeOnExec = 436, 4
	setMask, readable          = 2, 1
	stopped                    = 0x7f
	lastFD                     = 1<<31 - 1
)

// A stage keeps its state here, since the functions below cannot grow their stack. Nothing in it is a Go pointer,
// whose writing would call the runtime.
var (
	report Report
	// child is the pid of the latest, until it has ended.
	child   uintptr
	status  int32
	usage   syscall.Rusage
	scratch [128]byte
	// vector and message are a struct iovec and a struct msghdr.
	vector  [2]uintptr
	message [7]uintptr
	waiting = [2]struct {
		fd             int32
		events, occurs int16
	}{{FD, readable, 0}, {signalsFD, readable, 0}}
)

// Inits run on the main thread, and stay on it. That matters: credentials, Landlock, seccomp and cgroup v1
// membership are set for this thread alone, and a fork or an exec leaves the others behind.
func init() {
	if _, marked := syscall.Getenv(Env); !marked {
		return
	}
	if syscall.Getuid() != syscall.Geteuid() || syscall.Getgid() != syscall.Getegid() {
		return // A setuid program must not obey its caller.
	}
	// Go has raised the limit on open files. An exec puts it back for the new program, even one that fails.
	_ = syscall.Exec("", nil, nil)
	memory, err := syscall.Mmap(-1, 0, Capacity, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
	if err != nil {
		exit()
	}
	_ = syscall.Madvise(memory, syscall.MADV_NOHUGEPAGE) // Each fork would copy one whole.
	all, childEnded := ^uint64(0), uint64(1)<<(syscall.SIGCHLD-1)
	must(call(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&all)), 0, 8))
	must(call(sysCloseRange, GivenFD, lastFD, closeOnExec, 0))
	must(call(syscall.SYS_DUP3, GivenFD, FD, syscall.O_CLOEXEC, 0))
	signals := must(
		call(syscall.SYS_SIGNALFD4, ^uintptr(0), uintptr(unsafe.Pointer(&childEnded)), 8, syscall.O_CLOEXEC))
	_ = syscall.Dup3(int(signals), signalsFD, syscall.O_CLOEXEC) // It fails if that is its number already.
	serve(unsafe.Pointer(&memory[0]))
}

// serve exits when the socket is closed.
//
//go:nosplit
//go:norace
//go:nocheckptr
func serve(memory unsafe.Pointer) {
	for {
		report = Report{}
		must(call(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&waiting)), 2, 0, 0)) // No signal can interrupt it.
		if waiting[0].occurs == 0 {
			call(syscall.SYS_READ, signalsFD, uintptr(unsafe.Pointer(&scratch)), uintptr(len(scratch)), 0)
		} else {
			receive(memory)
			run(memory)
		}
		if reap(); report.Answer != 0 || report.Ended != 0 {
			send(memory)
		}
		call(sysCloseRange, signalsFD+1, lastFD, 0, 0)
	}
}

// receive reads a script and its descriptors, and points its pointers into memory.
//
//go:nosplit
//go:norace
//go:nocheckptr
func receive(memory unsafe.Pointer) {
	const controlSize, flags = ReturnedAt - ReceivedAt, 6
	base, header := uintptr(memory), (*Header)(unsafe.Add(memory, HeaderAt))
	vector = [2]uintptr{base + HeaderAt, unsafe.Sizeof(*header)}
	message = [7]uintptr{2: uintptr(unsafe.Pointer(&vector)), 3: 1, 4: base, 5: controlSize}
	n := call(syscall.SYS_RECVMSG, FD, uintptr(unsafe.Pointer(&message)), syscall.MSG_CMSG_CLOEXEC, 0)
	if n != int(vector[1]) || message[flags]&syscall.MSG_CTRUNC != 0 || header.End > Capacity {
		exit()
	}
	for at := HeaderAt + vector[1]; at < header.End; at += uintptr(n) {
		if n = call(syscall.SYS_READ, FD, base+at, header.End-at, 0); n <= 0 {
			exit() // Half a script never runs.
		}
	}
	for at := header.Pointers; at < header.End; at += 8 {
		*(*uintptr)(unsafe.Add(memory, *(*uintptr)(unsafe.Add(memory, at)))) += base
	}
}

//go:nosplit
//go:norace
//go:nocheckptr
func run(memory unsafe.Pointer) {
	header := (*Header)(unsafe.Add(memory, HeaderAt))
	if header.Adopted != 0 {
		child = header.Adopted
	}
	for at := header.Calls; at < header.Pointers; at += unsafe.Sizeof(Call{}) {
		c := (*Call)(unsafe.Add(memory, at))
		for i := range uint(len(c.Args)) {
			if c.Loads>>i&1 != 0 {
				c.Args[i] = uintptr(*(*int32)(unsafe.Add(memory, c.Args[i])))
			}
		}
		var result uintptr
		var errno syscall.Errno
		for again := true; again; again = errno == 0 && c.Repeat != 0 {
			result, _, errno = syscall.RawSyscall6(c.Number,
				c.Args[0], c.Args[1], c.Args[2], c.Args[3], c.Args[4], c.Args[5])
		}
		switch {
		case c.Number == syscall.SYS_CLONE:
			if errno != 0 {
				report.Ended = 1
			}
			if child = result; child != 0 {
				return
			}
		case errno != 0 && c.Tolerated>>errno&1 == 0:
			report.Answer, report.Errno = 1, int64(errno)
			report.Failed = int64((at - header.Calls) / unsafe.Sizeof(Call{}))
			return
		case errno == 0 && c.Store != 0:
			*(*int32)(unsafe.Add(memory, c.Store)) = int32(result)
		}
	}
	report.Answer = 1
}

//go:nosplit
//go:norace
//go:nocheckptr
func reap() {
	for {
		pid := call(syscall.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&status)), syscall.WNOHANG|syscall.WALL, 0)
		if pid == 0 {
			report.Children = 1
		}
		if pid <= 0 {
			return
		}
		if status&0xff == stopped { // It has made us its tracer.
			call(syscall.SYS_PTRACE, syscall.PTRACE_DETACH, uintptr(pid), 0, uintptr(status>>8&0xff))
		} else if uintptr(pid) == child {
			child, report.Ended, report.Status = 0, 1, int64(status)
		}
	}
}

//go:nosplit
//go:norace
//go:nocheckptr
func send(memory unsafe.Pointer) {
	const children = ^uintptr(0)
	call(syscall.SYS_GETRUSAGE, children, uintptr(unsafe.Pointer(&usage)), 0, 0)
	report.Microseconds = (usage.Utime.Sec+usage.Stime.Sec)*1e6 + usage.Utime.Usec + usage.Stime.Usec
	report.Kilobytes = usage.Maxrss
	vector = [2]uintptr{uintptr(unsafe.Pointer(&report)), unsafe.Sizeof(report)}
	message = [7]uintptr{2: uintptr(unsafe.Pointer(&vector)), 3: 1}
	if count := (*Header)(unsafe.Add(memory, HeaderAt)).Returned; count > 0 && report.Answer != 0 && report.Errno == 0 {
		control := (*syscall.Cmsghdr)(unsafe.Add(memory, ReturnedAt-syscall.SizeofCmsghdr))
		control.Len, control.Level, control.Type = uint64(syscall.SizeofCmsghdr+4*count), syscall.SOL_SOCKET,
			syscall.SCM_RIGHTS
		message[4], message[5] = uintptr(unsafe.Pointer(control)), uintptr(control.Len)
	}
	must(call(syscall.SYS_SENDMSG, FD, uintptr(unsafe.Pointer(&message)), syscall.MSG_NOSIGNAL, 0))
}

// call returns -1 if the system call fails.
//
//go:nosplit
//go:norace
func call(number, a, b, c, d uintptr) int {
	result, _, _ := syscall.RawSyscall6(number, a, b, c, d, 0, 0)
	return int(result)
}

//go:nosplit
//go:norace
func must(result int) uintptr {
	if result < 0 {
		exit()
	}
	return uintptr(result)
}

//go:nosplit
//go:norace
func exit() { call(syscall.SYS_EXIT_GROUP, 125, 0, 0, 0) }
