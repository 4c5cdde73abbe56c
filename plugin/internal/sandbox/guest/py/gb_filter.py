"""Makes this process, and all that it starts, stop before each system call that can change a file or connect.

The supervisor is given the descriptor on which the kernel announces them. Calls that only read never stop.
"""

import _socket
import os
import sys

import gb_boot as boot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# What prepare returned, if a template has called it for all its forks.
prepared: "Callable[[], int] | None" = None

MACHINES = ("x86_64", "aarch64")
AUDIT_ARCHES = (0xC000003E, 0xC00000B7)
SECCOMP_CALLS = (317, 277)
# The number of each call on each machine, or 0 where it has none. Calls such as write and ftruncate are not among
# them: they need a descriptor that was opened for writing, and that has stopped already.
CALLS = {
    "open": (2, 0), "openat": (257, 56), "openat2": (437, 437), "creat": (85, 0), "truncate": (76, 45),
    "mkdir": (83, 0), "mkdirat": (258, 34), "mknod": (133, 0), "mknodat": (259, 33),
    "symlink": (88, 0), "symlinkat": (266, 36), "link": (86, 0), "linkat": (265, 37),
    "unlink": (87, 0), "unlinkat": (263, 35), "rmdir": (84, 0),
    "rename": (82, 0), "renameat": (264, 38), "renameat2": (316, 276),
    "chmod": (90, 0), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, 0), "fchown": (93, 55), "lchown": (94, 0), "fchownat": (260, 54),
    "utime": (132, 0), "utimes": (235, 0), "futimesat": (261, 0), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16), "removexattrat": (466, 466),
    "bind": (49, 200), "connect": (42, 203),
}  # fmt: skip
# The argument that holds the flags. Those of openat2 are in memory, which a filter cannot read.
OPEN_FLAGS_AT = {"open": 1, "openat": 2}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
IO_URING_SETUP = 425  # A ring opens and removes files without a call of their own, so programs must do without.
X32_CALLS = 0x40000000
# The C library connects to a Unix socket whenever it looks a user up. It gives this as the size of the address.
UNIX_ADDRESS_SIZE = 110

LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCH, ARGUMENTS = 0, 4, 16  # Offsets in struct seccomp_data.
ALLOW, NOTIFY, NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | 38
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 8, 32


def assemble(machine: int) -> bytes:
    # Each step is an operation, the steps to skip if it is true, those to skip if not, and an operand.
    notify, allow = (RETURN, 0, 0, NOTIFY), (RETURN, 0, 0, ALLOW)
    only_connect = boot.settings.get("GLOVEBOX_GUEST_WATCH") == "connect"
    foreign = allow if only_connect else notify
    steps = [(LOAD, 0, 0, ARCH), (IF_EQUAL, 1, 0, AUDIT_ARCHES[machine]), foreign]
    steps += [(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, X32_CALLS), foreign]
    steps += [(IF_EQUAL, 0, 1, IO_URING_SETUP), (RETURN, 0, 0, NO_SUCH_CALL)]
    for name, numbers in CALLS.items():
        body = [notify]
        if name == "connect":
            body = [(LOAD, 0, 0, ARGUMENTS + 8 * 2), (IF_EQUAL, 1, 0, UNIX_ADDRESS_SIZE), notify, allow]
        elif only_connect and name != "bind":
            continue
        if name in OPEN_FLAGS_AT:
            body = [(LOAD, 0, 0, ARGUMENTS + 8 * OPEN_FLAGS_AT[name]), (IF_ANY_BIT, 0, 1, WRITING), notify, allow]
        if numbers[machine]:
            steps += [(IF_EQUAL, 0, len(body), numbers[machine]), *body]
    words = [code | yes << 16 | no << 24 | operand << 32 for code, yes, no, operand in [*steps, allow]]
    return b"".join(word.to_bytes(8, "little") for word in words)


def prepare() -> "Callable[[], int]":
    """Returns a function that installs the filter, and returns the descriptor on which stopped calls are announced."""
    system = os.uname()
    if sys.platform != "linux" or system.machine not in MACHINES or sys.maxsize < 1 << 32:
        raise OSError("it needs a 64-bit Python on Linux, on x86_64 or aarch64")
    major, minor = system.release.replace("-", ".").split(".")[:2]
    if (int(major), int(minor)) < (5, 5):
        raise OSError("it needs seccomp notification from Linux 5.5 or later, which gVisor lacks")
    import _ctypes  # ctypes itself takes several times as long to import.

    class Byte(_ctypes._SimpleCData):  # type: ignore[type-arg]
        _type_ = "B"

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO

    machine = MACHINES.index(system.machine)
    steps = bytearray(assemble(machine))
    syscall = Function(_ctypes.dlsym(_ctypes.dlopen(None), "syscall"))  # type: ignore[arg-type]

    def install() -> int:
        address = _ctypes.addressof(Byte.from_buffer(steps))
        program = (len(steps) // 8).to_bytes(8, "little") + address.to_bytes(8, "little")
        # Since Linux 5.19 a signal need not interrupt a call that the supervisor is dealing with.
        for flags in (NEW_LISTENER | WAIT_KILLABLE, NEW_LISTENER):
            if (listener := int(syscall(SECCOMP_CALLS[machine], SET_MODE_FILTER, flags, program))) >= 0:
                return listener
        cause = os.strerror(_ctypes.get_errno())
        raise OSError(f"seccomp notification was refused ({cause}), as under gVisor or a sandbox that uses it itself")

    return install


def hand_over(theirs: _socket.socket, ours: _socket.socket) -> None:
    """Sends the supervisor the descriptor, or why there is none."""
    try:
        listener = (prepared or prepare())()
    except (OSError, ImportError, ValueError) as error:
        ours.send(os.fsencode(str(error)))
    else:
        ours.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, "little"))])
        os.close(listener)
    ours.close()
    theirs.close()
