"""Turns the interpreter into a template, and returns once in each fork, which has by then entered a sandbox.

The guest first sends the paths of the mounts, with the zygote's user namespace, and waits for a byte. Each later
message is a stage's script, whose first two files are a socket for the report and the sandbox's reaper. The fork runs
the script and answers as a stage would, with its pid as the status.

The modules that are imported here must learn nothing of their sandbox until one of their functions is called.
"""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import _socket
import ctypes
import gc
import marshal
import os
import struct
import sys

import gb_boot as boot
import gb_buffer  # noqa: F401
import gb_exit
import gb_judge  # noqa: F401
import gb_preload
import gb_program
import gb_python

NEWUSER, NEWPID, POLLIN, PIDFD_OPEN, CLOSE_RANGE = 0x10000000, 0x20000000, 1, 434, 436
# Package executor has the format of scripts and reports.
RECEIVED_AT, RETURNED_AT, HEADER_AT, CALL = 16, 96, 160, "7qHHIQ"
REPORT = struct.Struct("8q")

libc = ctypes.PyDLL(None, use_errno=True)
syscall, setns, fork, poll = libc.syscall, libc.setns, libc.fork, libc.poll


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

    def run(self, files: bytes, socket: _socket.socket) -> None:
        """Sends the report, and exits if a call has failed."""
        self.memory[RECEIVED_AT : RECEIVED_AT + len(files)] = files
        for index, (call, store, tolerated) in enumerate(self.calls):
            result = syscall(*call)
            if result < 0 and not tolerated >> ctypes.get_errno() & 1:
                socket.send(REPORT.pack(1, ctypes.get_errno(), index, 0, 0, 0, 0, 0))
                os._exit(1)
            if store:
                struct.pack_into("i", self.memory, store, result)
        returned = self.memory[RETURNED_AT : RETURNED_AT + 4 * self.returned]
        report = REPORT.pack(1, 0, 0, 0, os.getpid(), 0, 0, 0)
        socket.sendmsg([report], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, returned)])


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
    gb_exit.c_exit = libc.exit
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
    (namespace,) = struct.unpack("i", files)
    if setns(namespace, NEWUSER):
        sys.exit("the interpreter cannot enter a sandbox here: " + os.strerror(ctypes.get_errno()))
    os.close(namespace)
    guest.send(b".")


def fork_into(reaper: int) -> bool:
    """Returns true in a new process of the reaper's PID namespace.

    That is a grandchild, whose parent exits at once. So the reaper adopts it, and the program has neither a parent nor
    a session through which to reach the template or other sandboxes.
    """
    if setns(reaper, NEWPID) or fork():  # This one spares the template all that Python does at a fork.
        return False
    try:
        os.setsid()
        parent = syscall(PIDFD_OPEN, os.getpid(), 0)
        # The grandchild waits until it has been adopted, or the reaper might never hear of its end.
        if parent >= 0 and not os.fork() and poll(struct.pack("ihh", parent, POLLIN, 0), 1, -1) == 1:
            return True
    except OSError:
        pass  # The guest finds the socket closed.
    os._exit(0)


def serve() -> None:
    # In place of a pipe for reports, a template has its guest's socket.
    guest = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, boot.REPORTS)
    prepare()
    join_zygote(guest)
    on_child = _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # The kernel then reaps our children.
    scripts: dict[bytes, Script] = {}
    while True:
        encoded, files = receive(guest)
        if encoded not in scripts:
            scripts[encoded] = Script(encoded)
            gc.freeze()  # A collection in a fork would otherwise touch, and so copy, every object.
        script, fds = scripts[encoded], memoryview(files).cast("i")
        if fork_into(fds[1]):
            break
        for fd in fds:
            os.close(fd)

    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL if on_child is None else on_child)
    guest.detach()  # The script puts the pipe for reports in its place.
    socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fds[0])
    script.run(files, socket)
    socket.detach()
    if syscall(CLOSE_RANGE, 3, min(boot.DESCRIPTORS) - 1, 0):
        os._exit(1)
    # Python reseeds its own generator in every fork. numpy leaves that to us.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
