"""The first process of a forked sandbox. Its guest is outside, and has it do what can only be done inside.

The guest says "start", with a socket to the new child and then the child's descriptors; "socket FAMILY KIND";
"bind UMASK PATH", with a socket; and "kill". The reaper answers those about sockets with "errno NUMBER", and any new
one. It says "left" if others outlive the program, and "ended STATUS NANOSECONDS BYTES" once all are dead.
No code of a caller's ever runs in this process.
"""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import _socket
import ctypes
import fcntl
import os
import resource
import select
import struct

import gb_boot as boot

PR_SET_DUMPABLE, TIOCSCTTY = 4, 0x540E
LANDLOCK_RESTRICT_SELF, SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 446, 1, 8, 32
SECCOMP = int(boot.settings.fields["seccomp"])
CHILD_ENDED = struct.pack("Q120x", 1 << _signal.SIGCHLD - 1)

libc = ctypes.CDLL(None, use_errno=True)
syscall, prctl, signalfd, new_socket = libc.syscall, libc.prctl, libc.signalfd, libc.socket


def send(sock: _socket.socket, message: bytes, *fds: int) -> None:
    """Sends the descriptors away, but for any that could not be made."""
    fds = tuple(fd for fd in fds if fd >= 0)
    sock.sendmsg([message], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))])
    for fd in fds:
        os.close(fd)


def socket(family: int, kind: int) -> int:
    return int(new_socket(family, kind | _socket.SOCK_NONBLOCK, 0))


def bind(fd: int, umask: bytes, path: bytes) -> int:
    earlier = os.umask(int(umask))
    sock = _socket.socket(fileno=fd)
    try:
        sock.bind(path)
    except OSError as error:
        return error.errno or 0
    finally:
        sock.close()
        os.umask(earlier)
    return 0


def confine(order: boot.Message, fds: "list[int]") -> int:
    """Enters the guest's Landlock rules and filter, and returns the filter's listener."""
    if "ruleset" in order.fields and syscall(LANDLOCK_RESTRICT_SELF, fds.pop(), 0):
        os._exit(1)
    if not order.source:
        return -1
    code = ctypes.create_string_buffer(order.source)
    program = struct.pack("HP", len(order.source) // 8, ctypes.addressof(code))
    listener: int = syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE, program)
    return listener if listener >= 0 else int(syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program))


def become(talk: int, *given: int) -> None:
    """Runs in a new child. It returns only if that is to run a program in this interpreter."""
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    order, fds = boot.Message(talk), list(given)
    listener = confine(order, fds)
    if "terminal" in order.fields:
        os.setsid()
        fcntl.ioctl(fds[0], TIOCSCTTY, 0)
    else:
        os.setpgid(0, 0)
    guest = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, talk)
    send(guest, b".", listener)
    guest.detach()
    if "path" in order.fields:
        execute(order, talk, fds)
    for fd, number in zip(fds, (0, 1, 2, *boot.DESCRIPTORS)):
        os.dup2(fd, number)
    os.closerange(3, min(boot.DESCRIPTORS))
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)


def execute(order: boot.Message, talk: int, fds: "list[int]") -> None:
    """Becomes a command once the guest says so, or tells it the error."""
    talk, *fds = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 64) for fd in (talk, *fds))
    try:
        for number, fd in enumerate(fds):
            os.dup2(fd, number)
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and a command would inherit that.
            _signal.signal(number, _signal.SIG_DFL)
        if stack := int(order.fields["stack"]):
            most = resource.getrlimit(resource.RLIMIT_STACK)[1]
            resource.setrlimit(resource.RLIMIT_STACK, (stack if most < 0 else min(stack, most), most))
        os.chdir(order.fields["dir"])
        if os.read(talk, 1):
            env = dict(entry.split("=", 1) for entry in order.values("env"))
            os.execve(order.fields["path"], order.values("arg"), env)
    except OSError as error:
        os.write(talk, bytes([error.errno or 0]))
    finally:
        os._exit(127)


class Reaper:
    def __init__(self, control: _socket.socket) -> None:
        self.control = control
        # The program's pid while it runs, and then its status until the guest has been told.
        self.program = 0
        self.status: int | None = None

    def start(self, fds: "list[int]") -> bool:
        """Returns true in the child."""
        try:
            self.program = os.fork()
        except OSError:
            self.status = 0
        else:
            if not self.program:
                self.control.detach()
                become(*fds)
                return True
        for fd in fds:
            os.close(fd)
        return False

    def reap(self, kill: bool) -> None:
        try:
            while True:
                if kill:
                    libc.kill(-1, _signal.SIGKILL)
                pid, status = os.waitpid(-1, 0 if kill else os.WNOHANG)
                if not pid:
                    break
                if pid == self.program:
                    self.status = status
        except ChildProcessError:
            if self.status is not None:
                used = resource.getrusage(resource.RUSAGE_CHILDREN)
                nanoseconds = (used.ru_utime + used.ru_stime) * 1e9
                self.control.send(b"ended %d %d %d" % (self.status, nanoseconds, used.ru_maxrss << 10))
                self.program, self.status = 0, None
        if self.status is not None and self.program:
            self.program = 0
            self.control.send(b"left")


def serve(guest: _socket.socket) -> None:
    """Hands the sandbox to its guest. It returns only in a child that is to run a program in this interpreter."""
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    # The first process of a namespace gets only the signals that it handles.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, (_signal.SIGCHLD,))
    control, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    first_sockets = socket(_socket.AF_INET, _socket.SOCK_STREAM), socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    send(guest, b".", 0, theirs.detach(), os.open("/", os.O_PATH), *first_sockets)
    guest.close()
    os.dup2(2, 0)
    signals = signalfd(-1, CHILD_ENDED, os.O_CLOEXEC)
    reaper = Reaper(control)
    while True:
        if signals in select.select((control, signals), (), ())[0]:
            os.read(signals, 1024)
            reaper.reap(kill=False)
            continue
        message, rights, _, _ = control.recvmsg(128, 128, _socket.MSG_CMSG_CLOEXEC)
        fds = memoryview(rights[0][2]).cast("i").tolist() if rights else []
        if not message:
            os._exit(0)
        elif message.startswith(b"socket"):
            fd = socket(*map(int, message.split()[1:]))
            send(control, b"errno %d" % (ctypes.get_errno() if fd < 0 else 0), fd)
        elif message.startswith(b"bind"):
            send(control, b"errno %d" % bind(fds[0], *message.split(b" ", 2)[1:]))
        elif message == b"start" and reaper.start(fds):
            return
        elif message == b"kill" or reaper.status is not None:
            reaper.reap(kill=True)
