"""Takes stopped calls from the kernel, and deals with the commonest two itself: making a file in a folder where that
need not wait, and touching a file of which the host knows. Unpacking an archive is thousands of those in a row, and
the general way costs twice as much for each.
"""

import os
import select
import time

import gb_filter
import gb_loop as loop
import gb_stopped as stopped
import gb_watch as watch
import gb_writes as writes

# We stay for the next call if it comes within this many milliseconds, but leave the loop waiting only so many seconds.
PATIENCE_MS, LONGEST = 1, 0.02
CWD = stopped.AT_FDCWD & 0xFFFFFFFF
# The fields of a notification.
ID, THREAD, NUMBER, ARCH, INSTRUCTION, ARGUMENTS = 0, 1, 3, 4, 5, 6


def field(argument: "int | None") -> int:
    return 0 if argument is None else ARGUMENTS + argument


# For the calls that we know: the fields with the folder's descriptor, the name and the flags of an open, or 0.
SIMPLE = {
    key: (field(shape[0][1]), field(shape[0][2]), field(gb_filter.OPEN_FLAGS_AT.get(name)))
    for key, name in stopped.NAMES.items()
    if len(shape := stopped.SHAPES[name]) == 1 and (shape[0][0] == stopped.ALTER or name in gb_filter.OPEN_FLAGS_AT)
}


def serve() -> None:
    stopped.hurry(watch.listener)
    loop.readers[watch.listener] = take_calls
    loop.frames[b"A"] = writes.on_answer


def take_calls() -> None:
    listener, deadline = watch.listener, time.monotonic() + LONGEST
    poll = select.poll()
    for fd in loop.readers:
        poll.register(fd, select.POLLIN)
    another = [(listener, select.POLLIN)]
    # By thread and instruction, so that a process which has become another program is read afresh.
    memories: dict[tuple[int, int], int] = {}
    try:
        while True:
            try:
                call = stopped.receive(listener)
            except OSError:
                return  # It was interrupted meanwhile.
            if watch.confinement and settle(call, memories):
                stopped.answer(listener, call[ID], 0)
                writes.stir()
            else:
                writes.consider(stopped.Call(listener, call))
            if poll.poll(PATIENCE_MS) != another or time.monotonic() > deadline:
                return
    finally:
        for fd in memories.values():
            os.close(fd)


def settle(call: "tuple[int, ...]", memories: "dict[tuple[int, int], int]") -> bool:
    """Reports whether the call is a common one, and may go on."""
    shape = SIMPLE.get((call[ARCH], call[NUMBER]))
    if not shape or not writes.known:
        return False
    folder_at, name_at, flags_at = shape
    thread, path = call[THREAD], b""
    try:
        if name_at and call[name_at]:
            key = (thread, call[INSTRUCTION])
            if key not in memories:
                memories[key] = os.open(b"/proc/%d/mem" % thread, os.O_RDONLY)
            path, ended, _ = os.pread(memories[key], 256, call[name_at]).partition(b"\0")
            if not ended or not path:
                return False
        if path[:1] != b"/":
            fd = call[folder_at] & 0xFFFFFFFF if folder_at else CWD
            base = os.readlink(b"/proc/%d/cwd" % thread if fd == CWD else b"/proc/%d/fd/%d" % (thread, fd))
            path = base + b"/" + path.removeprefix(b"./") if path else base
    except (OSError, OverflowError):
        return False
    if path in writes.plain_files:
        return True
    folder = path.rpartition(b"/")[0]
    if not (flags_at and call[flags_at] & os.O_CREAT and folder in writes.open_folders):
        return False
    if folder not in stopped.plain_folders or path in writes.known or stopped.mode_of(path):
        return False
    writes.add_news(path, is_folder=False)
    writes.plain_files.add(path)
    return True
