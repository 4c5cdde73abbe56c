"""What the program's process says to the supervisor."""

import os
import time

import gb_channel as channel

# Without fork, the request comes on stdin ahead of the input, and reports go to a file.
forked = os.environ.pop("GLOVEBOX_THREADED", None) is None
reports_inode = 0


def open_reports() -> None:
    global reports_inode
    if forked:
        reports_inode = os.fstat(channel.REPORTS).st_ino


def report(kind: bytes, text: str) -> None:
    try:
        if not forked:
            channel.keep(kind.decode() + ".report", os.fsencode(text))
        # The program may have closed the descriptor, and opened a file of its own under that number.
        elif os.fstat(channel.REPORTS).st_ino == reports_inode:
            channel.send(kind, os.fsencode(text), fd=channel.REPORTS)
    except OSError:
        pass


def read_exactly(fd: int, size: int) -> bytes:
    parts = []
    while size:
        parts.append(os.read(fd, min(size, 1 << 16)))
        if not parts[-1]:
            os._exit(0)  # The supervisor has gone.
        size -= len(parts[-1])
    return b"".join(parts)


def await_request(preload_failure: str) -> channel.Request:
    if forked:
        report(b"w", f"{time.process_time_ns() // 1000} {preload_failure}")
    fd = channel.REQUESTS if forked else 0
    header = read_exactly(fd, channel.HEADER)
    return channel.Request(read_exactly(fd, int(header[9:], 16)))


def withdraw(lasting: bool) -> None:
    """Closes our descriptors but for the one for reports, which no other program will inherit."""
    if forked:
        os.close(channel.NO_INPUT)
        if lasting:
            os.set_inheritable(channel.REQUESTS, False)
        else:
            os.close(channel.REQUESTS)
        os.set_inheritable(channel.REPORTS, False)
