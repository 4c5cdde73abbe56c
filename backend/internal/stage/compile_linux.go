package stage

import (
	"sync"

	"golang.org/x/sys/unix"
)

// Exec is the Op of a [Failure] to run a plan's program.
const Exec Op = "exec"

// Compile returns the script that carries the plan out. It sends no report unless it fails.
func (p Plan) Compile() *Script {
	c := newCompiler()
	umask := c.call(unix.SYS_UMASK, 0).result()
	c.add(p.Steps...)
	c.call(unix.SYS_UMASK, umask)
	c.exec(p.Programs, p.Argv, p.Env)
	return c.finish()
}

func (c *compiler) exec(programs, argv, env []string) {
	c.step = &Step{Op: Exec}
	c.unblockSignals()
	arguments, variables := c.texts(argv), c.texts(env)
	for i, program := range programs {
		if c.call(unix.SYS_EXECVE, program, arguments, variables); i < len(programs)-1 {
			c.tolerate(unix.ENOENT)
		}
	}
}

func (c *compiler) unblockSignals() {
	c.call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, c.words(0), 0, 8)
}

func (c *compiler) add(steps ...Step) {
	for i := range steps {
		c.step = &steps[i]
		if !c.addFileStep(steps[i]) {
			c.addProcessStep(steps[i])
		}
	}
}

// addFileStep reports whether the step is one that changes what is at a path.
func (c *compiler) addFileStep(s Step) bool {
	const here, emptyPath = unix.AT_FDCWD, unix.AT_EMPTY_PATH
	switch s.Op {
	case Enter:
		const spot = "/dev" // Any folder will do: pivot_root uncovers it again.
		c.call(unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE)
		c.call(unix.SYS_MOUNT, "tmpfs", spot, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755")
		c.call(unix.SYS_MKDIRAT, here, spot+Host, 0o700)
		c.call(unix.SYS_PIVOT_ROOT, spot, spot+Host)
	case Detach:
		c.call(unix.SYS_CHDIR, "/")
		c.call(unix.SYS_UMOUNT2, Host, unix.MNT_DETACH)
		c.call(unix.SYS_UNLINKAT, here, Host, unix.AT_REMOVEDIR)
	case Mkdir:
		c.call(unix.SYS_MKDIRAT, here, s.Path, s.N).tolerate(unix.EEXIST)
	case Create:
		if c.call(unix.SYS_MKNODAT, here, s.Path, unix.S_IFREG|s.N).tolerate(unix.EEXIST); s.Data != "" {
			c.write(s.Path, s.Data)
		}
	case Write:
		c.write(s.Path, s.Data)
	case Link:
		c.call(unix.SYS_SYMLINKAT, s.Data, here, s.Path)
	case Mount:
		target := c.open(s.Path)
		c.call(unix.SYS_FCHDIR, target)
		c.call(unix.SYS_MOUNT, s.Source, ".", s.Source, s.N, s.Data)
		c.close(target)
	case Bind:
		source, target := c.open(s.Source), c.open(s.Path)
		tree := c.call(unix.SYS_OPEN_TREE, source, "", copyOfTree|emptyPath).result()
		c.setAttributes(tree, unix.AT_RECURSIVE, s.N, 0)
		c.call(unix.SYS_MOVE_MOUNT, tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
		c.close(source, target, tree)
	case Cover:
		c.call(unix.SYS_MOUNT, s.Source, s.Path, 0, unix.MS_BIND)
	case Lift:
		c.lifted = append(c.lifted, c.call(unix.SYS_OPEN_TREE, here, s.Source, copyOfTree).result())
	case Place:
		c.call(unix.SYS_MOVE_MOUNT, c.lifted[0], "", here, s.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
		c.lifted = c.lifted[1:]
	case Seal:
		mount := c.open(s.Path)
		c.setAttributes(mount, s.N, unix.MOUNT_ATTR_RDONLY, 0)
		c.close(mount)
	case Unseal:
		mount := c.open(s.Path)
		c.setAttributes(mount, 0, 0, unix.MOUNT_ATTR_RDONLY)
		c.close(mount)
	default:
		return false
	}
	return true
}

// copyOfTree has open_tree copy a mount and all below it, with their flags.
const copyOfTree = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE

func (c *compiler) addProcessStep(s Step) {
	switch s.Op {
	case Hostname:
		c.call(unix.SYS_SETHOSTNAME, s.Data, len(s.Data))
	case Loopback:
		socket := c.call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC).result()
		c.call(unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, c.words('l'|'o'<<8, 0, unix.IFF_UP, 0, 0))
		c.close(socket)
	case Unshare:
		c.call(unix.SYS_UNSHARE, s.N)
	case Rlimit:
		limit := inheritedLimit(int(s.N))
		c.call(unix.SYS_PRLIMIT64, 0, s.N, c.words(min(s.M, limit.Cur), min(s.M, limit.Max)))
	case Prctl:
		c.call(unix.SYS_PRCTL, s.N, s.M)
	case Inherit:
		c.call(unix.SYS_FCNTL, s.N, unix.F_SETFD, 0)
	case Ruleset:
		c.ruleset = c.call(unix.SYS_LANDLOCK_CREATE_RULESET, c.words(s.N, 0, s.M), 24).result()
	case Allow:
		// The rule is the access, and then a descriptor.
		rule := c.words(s.N, 0)
		c.open(s.Path)
		beneath := c.store(rule + 8)
		c.call(unix.SYS_LANDLOCK_ADD_RULE, c.ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, rule)
		c.close(beneath)
	case Restrict:
		c.call(unix.SYS_LANDLOCK_RESTRICT_SELF, c.ruleset)
	case Ungroup:
		c.call(unix.SYS_SETGROUPS, 0, 0)
	case Keep:
		c.kept |= 1 << s.N
	case Become:
		c.become(s.N, s.M)
	case Seccomp:
		c.seccomp(s.Data, 0)
	default:
		c.err = &Failure{s, unix.EINVAL}
	}
}

// open returns a handle on path, and follows no symbolic link on the way: one could have been put there since the
// path was approved.
func (c *compiler) open(path string) value {
	resolve := uint64(unix.RESOLVE_NO_SYMLINKS)
	if path == "/proc/self/exe" {
		resolve = 0 // This link is the kernel's own.
	}
	how := c.words(unix.O_PATH|unix.O_CLOEXEC, 0, resolve)
	return c.call(unix.SYS_OPENAT2, unix.AT_FDCWD, path, how, unix.SizeofOpenHow).result()
}

func (c *compiler) close(fds ...value) {
	for _, fd := range fds {
		c.call(unix.SYS_CLOSE, fd)
	}
}

func (c *compiler) write(path, data string) {
	fd := c.call(unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_WRONLY|unix.O_CLOEXEC).result()
	c.call(unix.SYS_WRITE, fd, c.bytes(data), len(data))
	c.close(fd)
}

func (c *compiler) setAttributes(mount value, flags, set, unset uint64) {
	c.call(unix.SYS_MOUNT_SETATTR, mount, "", unix.AT_EMPTY_PATH|flags, c.words(set, unset, 0, 0),
		unix.MOUNT_ATTR_SIZE_VER0)
}

// inheritedLimit returns a stage's limit, which is that of the process that started it.
func inheritedLimit(resource int) (limit unix.Rlimit) {
	_ = unix.Getrlimit(resource, &limit)
	return limit
}

// capabilities is how many the kernel has.
var capabilities = sync.OnceValue(func() (count int) {
	for unix.Prctl(unix.PR_CAPBSET_READ, uintptr(count), 0, 0, 0) == nil {
		count++
	}
	return count
})

func (c *compiler) become(uid, gid uint64) {
	c.call(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	for capability := range capabilities() {
		if c.kept>>capability&1 == 0 {
			// This needs CAP_SETPCAP. Without it, no_new_privs still keeps exec from granting any, even to uid 0.
			c.call(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability).tolerate(unix.EPERM)
		}
	}
	c.call(unix.SYS_SETRESGID, gid, gid, gid)
	c.call(unix.SYS_SETRESUID, uid, uid, uid)
	c.keepOnly(uint64(c.kept))
}

// keepOnly leaves the stage a set of capabilities, as effective and permitted.
func (c *compiler) keepOnly(set uint64) {
	c.call(unix.SYS_CAPSET, c.words(unix.LINUX_CAPABILITY_VERSION_3), c.words(set|set<<32, 0, 0))
}

func (c *compiler) seccomp(code string, flags int) *compiler {
	instructions := c.bytes(code)
	program := c.words(uint64(len(code) / unix.SizeofSockFilter))
	c.addPointer(instructions)
	return c.call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, program)
}
