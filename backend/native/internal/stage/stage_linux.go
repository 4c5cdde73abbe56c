package stage

import (
	"syscall"
	"unsafe"
)

// System calls that package syscall lacks have one number on every architecture.
const (
	sysOpenTree         = 428
	sysMoveMount        = 429
	sysCloseRange       = 436
	sysOpenat2          = 437
	sysMountSetattr     = 442
	sysLandlockRuleset  = 444
	sysLandlockAddRule  = 445
	sysLandlockRestrict = 446
)

// Inits run on the main thread, and stay on it. That matters: credentials,
// Landlock, seccomp and cgroup v1 membership are set for this thread alone, and
// exec ends the others.
func init() {
	if _, marked := syscall.Getenv(Env); !marked {
		return
	}
	if syscall.Getuid() != syscall.Geteuid() || syscall.Getgid() != syscall.Getegid() {
		return // A setuid program must not carry out its caller's plan.
	}
	step, err := run(decode(readPlan()))
	errno, _ := err.(syscall.Errno) //nolint:errorlint // nothing here wraps
	_, _ = syscall.Write(FD, Failure{step, uintptr(errno)}.encode())
	syscall.Exit(125)
}

func readPlan() string {
	size := read(sizeBytes)
	return read(int(size[0])<<24 | int(size[1])<<16 | int(size[2])<<8 | int(size[3]))
}

// read returns size bytes from the parent, or exits if it has gone.
func read(size int) string {
	data := make([]byte, size)
	for rest := data; len(rest) > 0; {
		if n, err := syscall.Read(FD, rest); n > 0 {
			rest = rest[n:]
		} else if err != syscall.EINTR { //nolint:errorlint // nothing here wraps
			syscall.Exit(125)
		}
	}
	return unsafe.String(unsafe.SliceData(data), size)
}

// run returns only if it fails.
func run(plan Plan) (step int, err error) {
	const closeRangeCloexec = 4
	if _, err := call(sysCloseRange, FD, 1<<31, closeRangeCloexec, 0, 0); err != nil {
		return 0, err
	}
	umask := syscall.Umask(0)
	var state progress
	for i, s := range plan.Steps {
		if err := s.do(&state); err != nil {
			return i, err
		}
	}
	syscall.Umask(umask)
	for _, program := range plan.Programs {
		err = syscall.Exec(program, plan.Argv, plan.Env)
		if err != syscall.ENOENT { //nolint:errorlint // nothing here wraps
			break
		}
	}
	return len(plan.Steps), err
}

// progress is what one step leaves for a later one.
type progress struct {
	rules ruleset
	kept  uint32 // a set of capabilities
}

func (s Step) do(state *progress) (err error) {
	switch s.Op {
	case Enter:
		return enter()
	case Mkdir:
		return syscall.Mkdir(s.Path, uint32(s.N))
	case Create:
		return write(s.Path, s.Data, syscall.O_CREAT|syscall.O_EXCL, uint32(s.N))
	case Link:
		return syscall.Symlink(s.Data, s.Path)
	case Mount:
		return mount(s.Source, s.Path, s.Data, uintptr(s.N))
	case Bind:
		return bind(s.Source, s.Path, s.N)
	case Seal:
		return seal(s.Path)
	case Write:
		return write(s.Path, s.Data, 0, 0)
	case Detach:
		return detach()
	case Hostname:
		return syscall.Sethostname([]byte(s.Data))
	case Loopback:
		return loopback()
	case Unshare:
		return syscall.Unshare(int(s.N))
	case Rlimit:
		return lower(int(s.N), s.M)
	case Prctl:
		_, err = call(syscall.SYS_PRCTL, uintptr(s.N), uintptr(s.M), 0, 0, 0)
	case Inherit:
		_, err = call(syscall.SYS_FCNTL, uintptr(s.N), syscall.F_SETFD, 0, 0, 0)
	case Ruleset:
		return state.rules.begin(s.N, s.M)
	case Allow:
		return state.rules.allow(s.Path, s.N)
	case Ungroup:
		_, err = call(syscall.SYS_SETGROUPS, 0, 0, 0, 0, 0)
	case Keep:
		state.kept |= 1 << s.N
	case Become:
		return become(uintptr(s.N), uintptr(s.M), state.kept)
	case Restrict:
		_, err = call(sysLandlockRestrict, uintptr(state.rules), 0, 0, 0, 0)
	case Seccomp:
		return seccomp([]byte(s.Data))
	default:
		return syscall.EINVAL
	}
	return err
}

// call makes a system call that the scheduler does not hear of, so that it
// starts no thread while a process limit is already in force.
//
//go:uintptrescapes
func call(number, a, b, c, d, e uintptr) (int, error) {
	result, _, errno := syscall.RawSyscall6(number, a, b, c, d, e, 0)
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

func write(path, data string, flags int, mode uint32) error {
	fd, err := syscall.Open(path, flags|syscall.O_WRONLY|syscall.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	if data != "" {
		_, err = syscall.Write(fd, []byte(data))
	}
	return err
}

func loopback() error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	request := struct {
		name  [16]byte
		flags uint16
		_     [22]byte
	}{name: [16]byte{'l', 'o'}, flags: syscall.IFF_UP}
	_, err = call(syscall.SYS_IOCTL, uintptr(fd), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request)), 0, 0)
	return err
}
