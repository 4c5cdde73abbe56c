"""Turns an interpreter into a template, and returns once in each fork, which is by then a sandbox of its own.

doc.go has the protocol. The first process only waits. The one that forks is its grandchild, which is the first of a
new user and PID namespace. It needs the capabilities that it has there to give each fork a PID namespace in one step.
"""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import _socket
import ctypes
import gc
import os
import resource
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # The descriptor on which each fork greets its guest, and which it then closes. The shim provides it.
    GUEST = -1

NEWNS, NEWCGROUP, NEWUTS, NEWIPC = 0x20000, 0x2000000, 0x4000000, 0x8000000
NEWUSER, NEWPID, NEWNET = 0x10000000, 0x20000000, 0x40000000
RDONLY, NOSUID, NODEV, NOEXEC, BIND = 1, 2, 4, 8, 0x1000
AT_FDCWD, AT_RECURSIVE, OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = -100, 0x8000, 1, 4
PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 24, 38, 2
SIOCSIFFLAGS, IFF_UP, CAPABILITY_VERSION_3, LANDLOCK_RULE_PATH_BENEATH = 0x8914, 1, 0x20080522, 1
CGROUPS = b"/sys/fs/cgroup"

# These have one number on every architecture, and a function in few C libraries.
NUMBERS = {"open_tree": 428, "move_mount": 429, "pidfd_open": 434, "mount_setattr": 442}
NUMBERS.update(landlock_create_ruleset=444, landlock_add_rule=445, landlock_restrict_self=446)

libc = ctypes.CDLL(None, use_errno=True)
FUNCTIONS = {name: getattr(libc, name) for name in ("syscall", "unshare", "setns", "mount", "prctl", "ioctl", "capset")}


def call(name: str, *args: "int | bytes | None") -> int:
    """Makes a system call, and raises OSError if it fails."""
    if name in NUMBERS:
        args = (NUMBERS[name], *args)
    result: int = FUNCTIONS["syscall" if name in NUMBERS else name](*args)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    fd = os.open(path, os.O_WRONLY)
    os.write(fd, data)
    os.close(fd)


def mount_new(kind: bytes, path: bytes, options: bytes, flags: int) -> None:
    call("mount", kind, path, kind, NOSUID | flags, options)


def change_mount(path: bytes, add: int = 0, clear: int = 0, flags: int = 0) -> None:
    call("mount_setattr", AT_FDCWD, path, flags, struct.pack("4Q", add, clear, 0, 0), 32)


def enter_user_namespace(others: int = 0) -> None:
    """Moves to a new user namespace, and keeps the same ids there."""
    uid, gid = os.getuid(), os.getgid()
    call("unshare", NEWUSER | others)
    write("/proc/self/setgroups", b"deny")
    write("/proc/self/uid_map", b"%d %d 1" % (uid, uid))
    write("/proc/self/gid_map", b"%d %d 1" % (gid, gid))


class Sandbox:
    """What each fork does to itself. All that can be worked out beforehand is, since a fork pays for every step."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self.scratch = {path.encode(): options.encode() for path, options in settings["Scratch"].items()}
        self.terminals = settings["Terminals"].encode()
        kept = [path.encode() for path in settings["Kept"]]
        self.links = {path: os.readlink(path) for path in kept if os.path.islink(path)}
        self.mounts = [(path, path) for path in kept if path not in self.links]
        self.mounts += [(bytes.fromhex(m["Staged"]), bytes.fromhex(m["Path"])) for m in settings["Mounts"]]
        self.cgroups = [[each[key].encode() for key in ("Kind", "Path", "Options")] for each in settings["Cgroups"]]
        self.mask = settings["Mask"].encode()
        self.masked = [(path.encode(), os.path.isdir(path)) for path in settings["Masked"] if os.path.exists(path)]
        self.read_only = [path.encode() for path in settings["ReadOnly"] if os.path.exists(path)]
        self.processes: int = settings["Processes"]
        landlock = settings["Landlock"]
        self.ruleset = struct.pack("3Q", landlock["Handled"], 0, landlock["Scopes"]) if landlock["Handled"] else None
        self.rules = [(bytes.fromhex(rule["Path"]), rule["Access"]) for rule in landlock["Rules"]]
        code = bytes.fromhex(settings["Filter"])
        self.filter_code = ctypes.create_string_buffer(code)
        self.filter = struct.pack("HP", len(code) // 8, ctypes.addressof(self.filter_code))
        self.capabilities = range(int(read("/proc/sys/kernel/cap_last_cap")) + 1)

    def make_cgroup_mount_points(self) -> None:
        """Runs once, for all forks. It also covers the template's own cgroup."""
        mount_new(b"tmpfs", CGROUPS, b"mode=755", NODEV | NOEXEC)
        for _, path, _ in self.cgroups:
            os.makedirs(path, exist_ok=True)
        change_mount(CGROUPS, add=RDONLY)

    def enter(self, cgroup_entrances: "list[int]") -> None:
        for fd in cgroup_entrances:
            os.write(fd, b"0")
            os.close(fd)
        os.setsid()
        call("unshare", NEWNS | NEWNET | NEWIPC | NEWUTS | NEWCGROUP)
        loopback = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        call("ioctl", loopback.fileno(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        loopback.close()
        self.mount_kernel()
        self.mount_files()
        # The namespaces above belong to the user namespace that we leave, so no program can ever have power over them.
        enter_user_namespace()
        self.restrict()

    def mount_kernel(self) -> None:
        mount_new(b"devpts", b"/dev/pts", self.terminals, NOEXEC)
        mount_new(b"proc", b"/proc", b"", NODEV | NOEXEC)
        write("/proc/sys/net/ipv4/ip_unprivileged_port_start", b"0")
        for path in self.read_only:
            call("mount", path, path, None, BIND, None)
        for path, is_folder in self.masked:
            if is_folder:
                mount_new(b"tmpfs", path, b"mode=0111", NODEV)
            else:
                call("mount", self.mask, path, None, BIND, None)
        change_mount(b"/proc", add=RDONLY, flags=AT_RECURSIVE)
        change_mount(b"/proc", clear=RDONLY)
        for kind, path, options in self.cgroups:
            mount_new(kind, path, options, RDONLY | NODEV | NOEXEC)

    def mount_files(self) -> None:
        # A copy keeps every mount below it, with its flags. They are taken before scratch space covers the originals.
        trees = [call("open_tree", AT_FDCWD, staged, OPEN_TREE_CLONE | AT_RECURSIVE) for staged, _ in self.mounts]
        for path, options in self.scratch.items():
            mount_new(b"tmpfs", path, options, NODEV)
        for tree, (_, path) in zip(trees, self.mounts):
            if os.path.isdir(tree):
                make_folder(path)
            elif not os.access(path, os.F_OK):
                make_folder(os.path.dirname(path))
                os.mknod(path, 0)
            call("move_mount", tree, b"", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH)
            os.close(tree)
        for path, target in self.links.items():
            make_folder(os.path.dirname(path))
            os.symlink(target, path)

    def restrict(self) -> None:
        if self.processes:
            limits = resource.getrlimit(resource.RLIMIT_NPROC)
            most = min(limit for limit in (self.processes, *limits) if limit != resource.RLIM_INFINITY)
            resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
        call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if self.ruleset:
            ruleset = call("landlock_create_ruleset", self.ruleset, len(self.ruleset), 0)
            for path, access in self.rules:
                fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
                call("landlock_add_rule", ruleset, LANDLOCK_RULE_PATH_BENEATH, struct.pack("=Qi", access, fd), 0)
                os.close(fd)
            call("landlock_restrict_self", ruleset, 0)
            os.close(ruleset)
        for capability in self.capabilities:
            call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)
        call("capset", struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))
        call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, self.filter, 0, 0)


def make_folder(path: bytes) -> None:
    """Makes a folder to mount on or below. Only those in scratch space are ever missing."""
    if not os.access(path, os.F_OK):
        make_folder(os.path.dirname(path))
        os.mkdir(path, 0o555)


def check_nothing_is_shared() -> None:
    """Exits if an import has left something that forks would have in common, or would lack."""
    for line in read("/proc/self/maps").decode(errors="replace").splitlines():
        access = line.split()[1]
        if access.endswith("s") and ("w" in access or line.endswith("(deleted)")):
            sys.exit("a preloaded module has shared memory, through which forks could reach each other")
    for fd in os.listdir("/proc/self/fd"):
        if int(fd) not in (0, 1, 2, GUEST) and os.path.islink(link := "/proc/self/fd/" + fd):
            sys.exit(f"a preloaded module keeps {os.readlink(link)} open, which forks would share")
    if len(sys._current_frames()) > 1:
        sys.exit("a preloaded module has started a thread, which forks would lack")


def check_nothing_was_missed(mounts: "list[str]") -> None:
    """Exits if this interpreter would have started differently with the mounts in place."""
    folders = [folder for folder in sys.path if folder]
    for site in [folder for folder in folders if os.access(folder, os.R_OK) and os.path.isdir(folder)]:
        for name in os.listdir(site):
            if name.endswith(".pth") and os.access(os.path.join(site, name), os.R_OK):
                lines = os.fsdecode(read(os.path.join(site, name))).splitlines()
                folders += [os.path.join(site, line.rstrip()) for line in lines]
    for folder in map(os.path.realpath, folders):
        for mount in mounts:
            if os.path.commonpath([folder, mount]) in (folder, mount):
                sys.exit(f"the interpreter looks for modules in the mount {mount}, which a template may not read")


def read_settings() -> "dict[str, Any]":
    data = b""
    while len(data) < 8 or len(data) < 8 + int.from_bytes(data[:8], "little"):
        # Not a byte too many: the next carries descriptors.
        wanted = 8 if len(data) < 8 else 8 + int.from_bytes(data[:8], "little")
        data += os.read(0, wanted - len(data)) or sys.exit(0)
    # The host's JSON is a Python expression too, and every module that we import makes each fork dearer.
    settings: dict[str, Any] = eval(data[8:], {"null": ()})
    return settings


def continue_in_child() -> None:
    if pid := os.fork():
        os.waitpid(pid, 0)
        os._exit(1)


def become_sandbox(sandbox: Sandbox, fds: "list[int]") -> None:
    """Runs in a new fork. It exits unless every step succeeds and the host has heard so."""
    stdin, stdout, stderr, answer_fd, *cgroup_entrances = fds
    answer = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, answer_fd)
    try:
        for number, fd in enumerate((stdin, stdout, stderr)):
            os.dup2(fd, number)
            os.close(fd)
        sandbox.enter(cgroup_entrances)
        itself = call("pidfd_open", os.getpid(), 0)
        answer.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", itself))])
    except BaseException as error:
        try:
            answer.send(os.fsencode(str(error)))
        finally:
            os._exit(1)
    os.close(itself)
    answer.close()


def prepare() -> Sandbox:
    settings = read_settings()
    check_nothing_is_shared()
    check_nothing_was_missed([os.fsdecode(bytes.fromhex(mount["Path"])) for mount in settings["Mounts"]])
    return Sandbox(settings)


def serve(sandbox: Sandbox) -> None:
    continue_in_child()  # Only a process with one thread can make a user namespace, and numpy has more.
    try:
        enter_user_namespace(NEWNS | NEWPID)
        sandbox.make_cgroup_mount_points()
    except OSError as error:
        sys.exit(f"a sandbox cannot make namespaces of its own here ({error})")
    continue_in_child()

    own_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
    requests = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, os.dup(0))
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # The kernel then reaps our forks.
    gc.freeze()  # A collection in a fork would otherwise touch, and so copy, every object.
    while True:
        data, control, _, _ = requests.recvmsg(1, _socket.CMSG_SPACE(64))
        if not data:
            os._exit(0)  # The host has gone, and the end of our PID namespace takes every fork with it.
        fds = list(memoryview(control[0][2]).cast("i"))
        call("unshare", NEWPID)
        if os.fork() == 0:
            break
        call("setns", own_namespace, NEWPID)
        for fd in fds:
            os.close(fd)

    os.close(own_namespace)
    requests.close()
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    become_sandbox(sandbox, fds)


SANDBOX = prepare()
serve(SANDBOX)
