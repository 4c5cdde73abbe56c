"""Takes the network away from this process and all that it starts.

It is for sandboxes that have a real network interface, as a Pod does.
"""

import ctypes
import errno
import os
import struct

# By machine: the audit architecture, then the numbers of seccomp, socket and socketpair.
_ABIS: dict[str, tuple[int, int, int, int]] = {
    "x86_64": (0xC000003E, 317, 41, 53),
    "aarch64": (0xC00000B7, 277, 198, 199),
}
_IO_URING_SETUP = 425  # on both; a ring makes sockets without calling socket
_X32_CALLS = 0x40000000  # a second numbering under x86_64's audit architecture
_AF_UNIX, _AF_INET, _AF_INET6 = 1, 2, 10
_SOCK_STREAM = 1
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER, _ALL_THREADS = 1, 1

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
_KILL, _FAIL, _ALLOW = 0x80000000, 0x00050000, 0x7FFF0000


def _program(arch: int, socket: int, socketpair: int) -> bytes:
    # Each step: operation, steps to skip if true, steps to skip if false, operand.
    steps = [
        (_LOAD, 0, 0, _ARCH),
        (_IF_EQUAL, 1, 0, arch),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 1, 0, _X32_CALLS),
        (_IF_EQUAL, 0, 1, _IO_URING_SETUP),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
        (_IF_EQUAL, 1, 0, socket),
        (_IF_EQUAL, 0, 3, socketpair),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_IF_EQUAL, 1, 0, _AF_UNIX),
        (_RETURN, 0, 0, _FAIL | errno.EPERM),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def close_ip_sockets() -> None:
    """Makes every new socket but a Unix one fail with EPERM, for good.

    Raises OSError if it cannot, and the caller must then run nothing.
    """
    machine, bits = os.uname().machine, 8 * struct.calcsize("P")
    if machine not in _ABIS or bits != 64:
        raise OSError(
            f"cannot close the network for a {bits}-bit Python on {machine}: "
            "use a 64-bit image on an x86_64 or aarch64 node"
        )
    arch, seccomp, socket, socketpair = _ABIS[machine]
    libc = ctypes.CDLL(None, use_errno=True)

    def call(name: str, *arguments: int) -> None:
        if getattr(libc, name)(*map(ctypes.c_ulong, arguments)) != 0:
            cause = os.strerror(ctypes.get_errno())
            raise OSError(f"cannot close the network: the seccomp filter was refused: {cause}")

    program = _program(arch, socket, socketpair)
    steps = ctypes.create_string_buffer(program)
    header = ctypes.create_string_buffer(struct.pack("HP", len(program) // 8, ctypes.addressof(steps)))
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("syscall", seccomp, _SET_MODE_FILTER, _ALL_THREADS, ctypes.addressof(header))

    for family in (_AF_INET, _AF_INET6):
        if libc.socket(family, _SOCK_STREAM, 0) != -1 or ctypes.get_errno() != errno.EPERM:
            raise OSError("cannot close the network: this runtime accepts a seccomp filter but ignores it")
