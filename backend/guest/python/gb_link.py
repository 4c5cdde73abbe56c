"""What the shim tells the guest, and the files that it leaves for it."""

import os
import sys

import gb_boot as boot

# The signal on which a Python program writes its stack and dies. Programs have no use for SIGRTMAX or SIGVTALRM.
LAST_WORDS = 64 if sys.platform == "linux" else 26

reports_inode = 0
# A folder for the figures that a program leaves. It is made on first use.
private = ""


def open_reports() -> None:
    global reports_inode
    reports_inode = os.fstat(boot.REPORTS).st_ino


def report(kind: str, *values: object) -> None:
    write(encode(kind, *values))


def encode(kind: str, *values: object) -> bytes:
    return " ".join(["\0" + kind, *[os.fsencode(str(value)).hex() for value in values]]).encode() + b"\n"


def write(line: bytes) -> None:
    try:
        # The program may have closed the descriptor, and opened a file of its own under that number.
        while line and os.fstat(boot.REPORTS).st_ino == reports_inode:
            line = line[os.write(boot.REPORTS, line) :]
    except OSError:
        pass


def keep(name: str, data: bytes) -> str:
    """Puts a file in the private folder, whole or not at all, and returns its path."""
    os.makedirs(private, 0o700, exist_ok=True)
    path = os.path.join(private, name)
    partial = os.path.join(private, os.urandom(8).hex())
    with open(partial, "wb") as file:
        file.write(data)
    os.replace(partial, path)
    return path
