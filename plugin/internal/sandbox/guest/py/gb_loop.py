"""The supervisor's event loop. A feature adds its handlers to these tables, and removes them when it is done.

A handler must not block, except in writing to the host, which always reads.
"""

import os
import select
import time

import gb_channel as channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection

# By descriptor: what to call when it can be read, or written.
readers: "dict[int, Callable[[], object]]" = {}
writers: "dict[int, Callable[[], object]]" = {}
# By kind: what to call with the stream and payload of a frame from the host. Other kinds are dropped.
frames: "dict[bytes, Callable[[int, bytes], object]]" = {}
# What to call once, and at which time of the monotonic clock.
timers: "dict[Callable[[], object], float]" = {}

received = bytearray()


def call_later(seconds: float, handler: "Callable[[], object]") -> None:
    timers[handler] = time.monotonic() + seconds


def read(fd: int) -> bytes:
    """Returns what fd has for us at this moment, and stops watching it at its end."""
    try:
        data = os.read(fd, 1 << 16)
    except BlockingIOError:
        return b""
    except OSError:
        data = b""  # A terminal ends with an error.
    if not data:
        readers.pop(fd, None)
    return data


def dispatch_frames() -> None:
    for kind, stream, payload in channel.receive(received):
        if handler := frames.get(kind):
            handler(stream, payload)


def wait(to_read: "Collection[int]", to_write: "Collection[int]", timeout: "float | None") -> "list[list[int]]":
    """Returns the descriptors that can be read, and those that can be written."""
    try:
        return list(select.select(to_read, to_write, (), timeout)[:2])
    except ValueError:
        pass  # select takes no descriptor above 1023. It comes first since macOS cannot poll a terminal.
    poll = select.poll()
    for fd in {*to_read, *to_write}:
        poll.register(fd, select.POLLIN * (fd in to_read) | select.POLLOUT * (fd in to_write))
    events = poll.poll(None if timeout is None else timeout * 1000)
    return [
        [fd for fd, event in events if event != select.POLLOUT and fd in to_read],
        [fd for fd, event in events if event != select.POLLIN and fd in to_write],
    ]


def turn(timeout: "float | None", only: "set[int] | None" = None) -> None:
    """Waits for descriptors, or only for some, and calls the handlers of those that are ready."""
    if only is None:
        readable, writable = wait(readers, writers, timeout)
    else:
        readable, writable = wait(only & readers.keys(), only & writers.keys(), timeout)
    ready = [(readers, fd, readers[fd]) for fd in readable] + [(writers, fd, writers[fd]) for fd in writable]
    for table, fd, handler in ready:
        # An earlier handler may have closed this descriptor, and its number may be another's by now.
        if table.get(fd) == handler:
            handler()


def run() -> None:
    """Calls handlers until the host has gone, which raises EOFError."""
    readers[0] = dispatch_frames
    while True:
        turn(max(0, min(timers.values()) - time.monotonic()) if timers else None)
        for handler in list(timers):
            if handler in timers and timers[handler] <= time.monotonic():
                del timers[handler]
                handler()
