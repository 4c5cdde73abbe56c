package stage

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
	"github.com/glovebox-sh/glovebox/backend/internal/stage/executor"
)

// A template has three generations of stages. The zygote has every capability, in a user namespace of its own. It
// forks a reaper for each sandbox, which makes the sandbox and stays as its process 1. A reaper forks each command.
// All are small, so a fork costs little, and none has ever held anything of another sandbox.

// fork makes the script go on in a child, whose socket is file 0.
func (c *compiler) fork() {
	c.step = &Step{Op: "fork"}
	c.call(unix.SYS_CLONE, int(unix.SIGCHLD))
	c.call(unix.SYS_DUP3, file(0), executor.FD, unix.O_CLOEXEC)
}

// setHandler sets what a signal does: 0 is the default, and 1 nothing.
func (c *compiler) setHandler(signal unix.Signal, handler uint64) *compiler {
	return c.call(unix.SYS_RT_SIGACTION, int(signal), c.words(handler, 0, 0, 0), 0, 8)
}

// enrol joins the cgroups whose lists of members are the count files from first on.
func (c *compiler) enrol(first, count int) {
	c.step = &Step{Op: "join the cgroup"}
	for i := range count {
		c.call(unix.SYS_WRITE, file(first+i), "0", 1)
	}
}

// StartZygote turns a new stage into the zygote, by two forks. It also returns the zygote's user namespace.
// The stage and its child then exit, and are reaped when the template ends.
func (in Interior) StartZygote(stage *Conn) (zygote *Conn, userNamespace int, err error) {
	defer stage.Close()
	// Only a process with one thread can make a user namespace, and only a child can be in a new PID namespace.
	c := newCompiler()
	c.fork()
	c.add(append(newUserNamespace(unix.CLONE_NEWNS|unix.CLONE_NEWPID), in.shared()...)...)
	parent, _, err := stage.Fork(c.finish())
	if err != nil {
		return nil, 0, fmt.Errorf("a sandbox cannot make namespaces of its own here (%w)", err)
	}
	defer parent.Close()

	c = newCompiler()
	c.fork()
	// Forks then hold nothing of the template's, and no file arrives under a number that a command is to have.
	for fd := 1; fd < executor.FD; fd++ {
		c.call(unix.SYS_DUP3, 0, fd, unix.O_CLOEXEC)
	}
	for signal := range unix.Signal(64) {
		c.setHandler(signal+1, 0).tolerate(unix.EINVAL) // Go's handlers cannot run in a fork.
	}
	c.setHandler(unix.SIGCHLD, 1) // The kernel then reaps the reapers.
	c.call(unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/user", unix.O_CLOEXEC).handBack()
	zygote, report, err := parent.Fork(c.finish())
	if err != nil {
		return nil, 0, err
	}
	return zygote, report.FDs[0], nil
}

// These are the places of the descriptors that a new reaper hands back. There is no ruleset without Landlock.
const (
	ReaperItself = iota
	ReaperRoot
	ReaperStream
	ReaperDatagram
	ReaperRuleset
)

// Reaper returns the script with which the zygote forks one. Its files are the cgroup's lists of members.
func (in Interior) Reaper(cgroupFiles int) *Script {
	c := newCompiler()
	c.step = &Step{Op: Unshare}
	c.call(unix.SYS_SETNS, c.call(unix.SYS_PIDFD_OPEN, 1).result(), unix.CLONE_NEWPID) // undoes the last unshare
	c.call(unix.SYS_UNSHARE, unix.CLONE_NEWPID)
	c.fork()
	c.enrol(1, cgroupFiles)
	c.call(unix.SYS_SETSID)
	c.setHandler(unix.SIGCHLD, 0)
	c.add(in.own()...)
	c.step = &Step{Op: Become}
	// Its children need CAP_SETPCAP to empty their bounding sets, and no program may trace a process that has it.
	// The reaper takes no filter or Landlock rules: it obeys only the guest, and must be able to kill every program.
	c.keepOnly(1 << unix.CAP_SETPCAP)
	c.call(unix.SYS_CHDIR, "/")
	c.call(unix.SYS_PIDFD_OPEN, 1).handBack()
	c.open("/")
	c.handBack()
	c.socket(unix.AF_INET, unix.SOCK_STREAM)
	c.socket(unix.AF_INET, unix.SOCK_DGRAM)
	if len(in.Landlock) > 0 {
		c.call(unix.SYS_FCNTL, c.ruleset, unix.F_DUPFD_CLOEXEC).handBack()
	}
	return c.finish()
}

// A Child describes a process that is to run a program in a forked sandbox.
type Child struct {
	// Descriptors has the number that each of its first files is to get.
	Descriptors []int
	// Terminal says that descriptor 0 is to be its controlling terminal.
	Terminal bool
	// Rulesets counts the files that follow, which are Landlock's.
	Rulesets int
	// Filter, if there is one, stops calls. The child hands back its listener.
	Filter []byte
	Umask  int
}

// ForkCommand returns the script with which a reaper forks a child. That child then waits for [ExecCommand].
func (in Interior) ForkCommand(child Child) *Script {
	c := newCompiler()
	c.shield()
	c.fork()
	c.call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1)
	in.confine(c, child, 1)
	return c.finish()
}

// Interpreter returns the script with which a fork of the template's interpreter enters a sandbox, whose PID namespace
// it was born in. Its files begin with the reaper and the cgroup's lists of members. Only a reaper that has never had
// a child lets it in.
func (in Interior) Interpreter(child Child, cgroupFiles int) *Script {
	c := newCompiler()
	c.enrol(2, cgroupFiles)
	c.step = &Step{Op: "join the sandbox"}
	c.call(unix.SYS_SETNS, file(1), filter.Namespaces&^unix.CLONE_NEWPID)
	c.unblockSignals()
	in.confine(c, child, 2+cgroupFiles)
	return c.finish()
}

// confine takes all that a program must not have. The child's files begin at first.
func (in Interior) confine(c *compiler, child Child, first int) {
	c.step = &Step{Op: "set up the process"}
	for i, number := range child.Descriptors {
		c.call(unix.SYS_DUP3, file(first+i), number)
	}
	if child.Terminal {
		c.call(unix.SYS_SETSID)
		c.call(unix.SYS_IOCTL, 0, unix.TIOCSCTTY)
	} else {
		c.call(unix.SYS_SETPGID)
	}
	c.call(unix.SYS_UMASK, child.Umask)
	if in.Processes > 0 {
		c.add(Step{Op: Rlimit, N: unix.RLIMIT_NPROC, M: uint64(in.Processes)})
	}
	c.add(Step{Op: Become, N: uint64(os.Getuid()), M: uint64(os.Getgid())})
	for i := range child.Rulesets {
		c.ruleset = file(first + len(child.Descriptors) + i)
		c.add(Step{Op: Restrict})
	}
	c.step = &Step{Op: Seccomp}
	if code := string(filter.Forked(child.Filter)); child.Filter == nil {
		c.seccomp(code, 0)
	} else {
		c.seccomp(code, kernel.ListenerFlags()).handBack()
	}
}

// ExecCommand returns the script that turns a reaper's child into a command. stack, unless zero, limits its stack.
func ExecCommand(path string, argv, env []string, dir string, stack int64) *Script {
	c := newCompiler()
	if limit := inheritedLimit(unix.RLIMIT_STACK); stack > 0 {
		c.call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_STACK, c.words(min(uint64(stack), limit.Max), limit.Max))
	}
	c.call(unix.SYS_CHDIR, dir)
	c.exec([]string{path}, argv, env)
	return c.finish()
}

// The scripts below are for a reaper.

// shield keeps every other process out of the reaper, and so out of its namespaces.
func (c *compiler) shield() { c.call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0) }

// Adopt makes a fork of the interpreter, with this pid in the sandbox, the reaper's latest child. It fails if that has
// been reaped already.
func Adopt(pid int) *Script {
	c := newCompiler()
	c.shield()
	c.adopted = pid
	c.call(unix.SYS_KILL, pid, 0)
	return c.finish()
}

func (c *compiler) socket(family, kind int) {
	c.call(unix.SYS_SOCKET, family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC).handBack()
}

// Socket hands back a new socket of the sandbox's network, which does not block.
func Socket(family, kind int) *Script {
	c := newCompiler()
	c.socket(family, kind)
	return c.finish()
}

// BindSocket binds the Unix socket that is its one file.
func BindSocket(path string, umask int) *Script {
	c := newCompiler()
	c.call(unix.SYS_UMASK, umask)
	c.call(unix.SYS_BIND, file(0), c.bytes(string([]byte{unix.AF_UNIX, 0})+path), 2+len(path)+1)
	return c.finish()
}

// KillAll kills every other process in the sandbox, and reaps them.
func KillAll() *Script {
	c := newCompiler()
	c.call(unix.SYS_KILL, -1, int(unix.SIGKILL)).tolerate(unix.ESRCH)
	c.call(unix.SYS_WAIT4, -1, 0, unix.WALL).tolerate(unix.ECHILD).last().Repeat = 1
	return c.finish()
}
