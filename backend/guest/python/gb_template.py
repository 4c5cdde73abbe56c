"""Turns the interpreter into a template, and returns once in each fork, which has by then entered a sandbox.

The guest first sends the paths of the mounts, with the zygote's user namespace, and waits for a byte. Each later
message is a stage's script, whose first two files are a socket for reports and the sandbox's reaper. The fork runs the
script and answers, as a stage would. When it has ended, the template reports that on the same socket.

The modules that are imported here must learn nothing of their sandbox until one of their functions is called.
"""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import _socket
import ctypes
import fcntl
import gc
import marshal
import os
import select
import struct
import sys

import gb_boot as boot
import gb_buffer  # noqa: F401
import gb_exit
import gb_judge  # noqa: F401
import gb_preload
import gb_program
import gb_python

NEWUSER, NEWPID, CLOSE_RANGE = 0x10000000, 0x20000000, 436
# Package executor has the format of scripts and reports.
RECEIVED_AT, RETURNED_AT, HEADER_AT, CALL = 16, 96, 160, "7qHHIQ"
REPORT = struct.Struct("8q")
# The sockets of running forks are kept from this descriptor on, above those that a script sets.
KEPT = 256

libc = ctypes.CDLL(None, use_errno=True)
syscall, setns = libc.syscall, libc.setns


class Script:
    """A script, decoded ahead, since a fork pays for every step."""

    def __init__(self, encoded: bytes) -> None:
        self.memory = bytearray(HEADER_AT) + encoded
        base = ctypes.addressof(self.value(0))
        calls, pointers, _, self.returned = struct.unpack_from("4q", encoded)
        for (at,) in struct.iter_unpack("q", self.memory[pointers:]):
            struct.pack_into("q", self.memory, at, base + struct.unpack_from("q", self.memory, at)[0])
        self.calls = [
            ((number, *(self.argument(arg, loads >> i & 1) for i, arg in enumerate(args))), store, tolerated)
            for number, *args, loads, _, store, tolerated in struct.iter_unpack(CALL, self.memory[calls:pointers])
        ]

    def value(self, at: int) -> ctypes.c_int:
        return ctypes.c_int.from_buffer(self.memory, at)

    def argument(self, number: int, is_loaded: int) -> object:
        if is_loaded:
            return self.value(number)
        return number if abs(number) < 1 << 31 else ctypes.c_long(number)

    def run(self, files: bytes) -> bytes:
        """Returns the descriptors to hand back. It exits if a call fails."""
        self.memory[RECEIVED_AT : RECEIVED_AT + len(files)] = files
        for call, store, tolerated in self.calls:
            result = syscall(*call)
            if result < 0 and not tolerated >> ctypes.get_errno() & 1:
                os._exit(1)
            if store:
                struct.pack_into("i", self.memory, store, result)
        return bytes(self.memory[RETURNED_AT : RETURNED_AT + 4 * self.returned])


def read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def check_nothing_is_shared() -> None:
    """Exits if an import has left something that forks would have in common, or would lack."""
    for line in read("/proc/self/maps").splitlines():
        access = line.split()[1]
        if access.endswith("s") and ("w" in access or line.endswith("(deleted)")):
            sys.exit("a preloaded module has shared memory, through which forks could reach each other")
    for fd in os.listdir("/proc/self/fd"):
        if int(fd) not in (0, 1, 2, boot.REPORTS) and os.path.islink(link := "/proc/self/fd/" + fd):
            sys.exit(f"a preloaded module keeps {os.readlink(link)} open, which forks would share")
    if len(sys._current_frames()) > 1:
        sys.exit("a preloaded module has started a thread, which forks would lack")


def check_nothing_was_missed(mounts: "list[str]") -> None:
    """Exits if this interpreter would have started differently with the mounts in place."""
    folders = [folder for folder in sys.path if folder]
    for site in [folder for folder in folders if os.access(folder, os.R_OK) and os.path.isdir(folder)]:
        for name in os.listdir(site):
            if name.endswith(".pth") and os.access(os.path.join(site, name), os.R_OK):
                folders += [os.path.join(site, line.rstrip()) for line in read(os.path.join(site, name)).splitlines()]
    for folder in map(os.path.realpath, folders):
        for mount in mounts:
            if os.path.commonpath([folder, mount]) in (folder, mount):
                sys.exit(f"the interpreter looks for modules in the mount {mount}, which a template may not read")


def prepare() -> None:
    """Does once what each fork would otherwise do for itself."""
    os.close(boot.REQUESTS)
    for name, source in boot.settings.fields.items():
        if name.startswith("gb_") and name not in boot.compiled:
            boot.compiled[name] = marshal.dumps(compile(source, "<string>", "exec"))
    gb_program.clear_the_way()
    # A module that fails is tried again in each fork, which reports why.
    if "preload" not in boot.settings.fields or not gb_preload.import_all():
        gb_program.introduction = gb_program.about()
    gb_program.inherited_modules = gb_exit.template_modules = frozenset(sys.modules)
    gb_exit.c_exit = ctypes.PyDLL(None).exit
    gc.collect()  # What is frozen is never collected.
    gb_python.after_preload()
    check_nothing_is_shared()


def receive(guest: _socket.socket) -> "tuple[bytes, bytes]":
    """Returns a message, and its descriptors as they lie in memory."""
    message, control, _, _ = guest.recvmsg(1 << 16, 128)
    if not message:
        os._exit(0)
    return message, control[0][2]


def join_zygote(guest: _socket.socket) -> None:
    """Enters its user namespace, which gives the power to enter each sandbox."""
    mounts, files = receive(guest)
    check_nothing_was_missed(os.fsdecode(mounts).split("\0")[1:])
    if pid := os.fork():  # Only a process with one thread can enter it, and numpy has more.
        os.waitpid(pid, 0)
        os._exit(1)
    os.setsid()
    (namespace,) = struct.unpack("i", files)
    if setns(namespace, NEWUSER):
        sys.exit("the interpreter cannot enter a sandbox here: " + os.strerror(ctypes.get_errno()))
    os.close(namespace)
    guest.send(b".")


def reap(sockets: "dict[int, int]") -> None:
    while sockets:
        pid, status, used = os.wait4(-1, os.WNOHANG)
        if not pid:
            return
        fd, microseconds = sockets.pop(pid), int((used.ru_utime + used.ru_stime) * 1e6)
        libc.write(fd, REPORT.pack(0, 0, 0, 1, status, 0, microseconds, used.ru_maxrss), REPORT.size)
        os.close(fd)


def reset_priority(autogroup: int) -> None:
    """Forks share our session, so a program can lower the priority that Linux gives them all."""
    if autogroup >= 0 and os.pread(autogroup, 64, 0).split()[-1:] not in ([], [b"0"]):
        libc.write(autogroup, b"0", 1)


def fork_into(reaper: int) -> int:
    """Forks a child into the reaper's PID namespace. It returns -1 if the sandbox has gone, or is full."""
    try:
        return -1 if setns(reaper, NEWPID) else os.fork()
    except OSError:
        return -1


def serve() -> None:
    # In place of a pipe for reports, a template has its guest's socket.
    guest = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, boot.REPORTS)
    prepare()
    join_zygote(guest)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, (_signal.SIGCHLD,))
    signals = libc.signalfd(-1, struct.pack("Q120x", 1 << _signal.SIGCHLD - 1), 0)
    autogroup = libc.open(b"/proc/self/autogroup", os.O_RDWR)
    scripts: dict[bytes, Script] = {}
    sockets: dict[int, int] = {}
    while True:
        if signals in select.select((boot.REPORTS, signals), (), ())[0]:
            os.read(signals, 256)
            reap(sockets)
            continue
        encoded, files = receive(guest)
        if encoded not in scripts:
            scripts[encoded] = Script(encoded)
            gc.freeze()  # A collection in a fork would otherwise touch, and so copy, every object.
        script, fds = scripts[encoded], memoryview(files).cast("i")
        reset_priority(autogroup)
        if not (pid := fork_into(fds[1])):
            break
        if pid > 0:
            sockets[pid] = fcntl.fcntl(fds[0], fcntl.F_DUPFD, KEPT)
        for fd in fds:
            os.close(fd)

    guest.detach()  # The script puts the pipe for reports in its place.
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, script.run(files))]
    socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fds[0])
    socket.sendmsg([REPORT.pack(1, 0, 0, 0, 0, 0, 0, 0)], rights)
    socket.detach()
    if syscall(CLOSE_RANGE, 3, min(boot.DESCRIPTORS) - 1, 0) or syscall(CLOSE_RANGE, KEPT, -1, 0):
        os._exit(1)
    # Python reseeds its own generator in every fork. numpy leaves that to us.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
