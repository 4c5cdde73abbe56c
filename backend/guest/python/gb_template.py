"""Does once, in a template, what each sandbox that is forked from it would otherwise do for itself.

The modules that are imported here must learn nothing of their sandbox until one of their functions is called.
"""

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

# The backend's code. It is compiled apart, and kept, because a fork has to copy each page on which it frees something.
CODE = compile(boot.settings.fields["template"], "<template>", "exec")
GUEST = boot.settings.values("guest")
GUEST_ENV = dict(entry.split("=", 1) for entry in boot.settings.values("guest_env"))
LANDLOCK_RESTRICT_SELF, SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 446, 1, 8, 32
SECCOMP = int(boot.settings.fields["seccomp"])
syscall = ctypes.CDLL(None, use_errno=True).syscall


def compile_modules() -> None:
    for name, source in boot.settings.fields.items():
        if name.startswith("gb_") and name not in boot.compiled:
            boot.compiled[name] = marshal.dumps(compile(source, "<string>", "exec"))


def become_guest(fork: str) -> None:
    # The guest's own binary is open as the template's input file.
    os.execve(boot.INPUT, GUEST, {**GUEST_ENV, "GLOVEBOX_GUEST_FORK": fork})


def confine() -> None:
    """Enters the Landlock rules and the filter that the guest sends, as a process that it starts itself would have."""
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, boot.CHANNEL)
    message, control, _, _ = channel.recvmsg(1 << 14, _socket.CMSG_SPACE(4))
    if not message:
        os._exit(0)
    for _, _, rights in control:
        ruleset = struct.unpack("i", rights)[0]
        if syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0):
            sys.exit("Landlock was refused: " + os.strerror(ctypes.get_errno()))
        os.close(ruleset)
    listener = -1
    if len(message) > 1:
        code = ctypes.create_string_buffer(message[1:])
        program = struct.pack("HP", len(message) // 8, ctypes.addressof(code))
        if (listener := syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE, program)) < 0:
            listener = syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program)
    answer = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))] if listener >= 0 else []
    channel.sendmsg([b"."], answer)
    channel.detach()
    if listener >= 0:
        os.close(listener)


def split() -> None:
    """Makes a new sandbox's first process its guest, and returns in a child that is to run the program."""
    if "bare" in boot.settings.fields:
        become_guest("")
    # Both of these are keyed by the number that the descriptor has in the program's process.
    ours, theirs = {}, {}
    for number in (0, boot.REQUESTS):
        theirs[number], ours[number] = os.pipe()
    for number in (1, 2, boot.REPORTS):
        ours[number], theirs[number] = os.pipe()
    ours[boot.CHANNEL], theirs[boot.CHANNEL] = (end.detach() for end in _socket.socketpair())
    ours[boot.INPUT] = syscall(int(boot.settings.fields["memfd_create"]), b"stdin", 1)
    theirs[boot.INPUT] = os.dup(ours[boot.INPUT])
    if pid := os.fork():
        for fd in ours.values():
            os.set_inheritable(fd, True)
        become_guest(" ".join(map(str, [pid, *(ours[number] for number in (0, 1, 2, *boot.DESCRIPTORS))])))
    os.setpgid(0, 0)
    for number, fd in theirs.items():
        os.dup2(fd, number)
    for fd in (*ours.values(), *theirs.values()):
        os.close(fd)
    confine()


def serve() -> None:
    """Returns once in each fork."""
    os.close(boot.REQUESTS)
    os.close(boot.REPORTS)
    compile_modules()
    gb_program.clear_the_way()
    if "preload" in boot.settings.fields:
        gb_preload.import_all()  # A module that fails is tried again in each fork, which reports why.
    gb_program.inherited_modules = gb_exit.template_modules = frozenset(sys.modules)
    gb_exit.c_exit = ctypes.PyDLL(None).exit
    gc.collect()  # What is frozen is never collected.
    gb_python.after_preload()
    exec(CODE, {"__name__": "template", "GUEST_BINARY": boot.INPUT})
    split()
    # Python reseeds its own generator in every fork. numpy leaves that to us.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
