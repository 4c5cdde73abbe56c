"""Tells the host when a run has finished, for now, with the paths that it changed.

A job can last for hours. Without this, all that the developer then did to those paths would be taken for its work.
"""

import os

import gb_channel as channel
import gb_filter
import gb_loop as loop
import gb_memory
import gb_open_files
import gb_stopped as stopped
import gb_watch as watch
import gb_writes as writes

# Closing a file stops no call, so while one is open we look again at this interval, in seconds.
WHILE_OPEN = 1
# Each look that tells nothing doubles the wait for the next. After this many, only a new change brings another.
MAX_VAIN_LOOKS = 8
CHANGING_CALLS = {b"%d" % numbers[stopped.machine] for name, numbers in gb_filter.CALLS.items() if name != "connect"}
CHANGING_CALLS.discard(b"0")

# By thread: the clock ticks that it had spent in its own code at the last look, if no call has gone on since.
user_ticks: "dict[str, int]" = {}
last_open: "set[bytes]" = set()
vain_looks = 0


def is_past_its_calls(thread: str) -> bool:
    """Reports whether a thread has finished each change that we let it begin. In doubt, it has not."""
    facts = channel.read_file(thread + "/stat").rpartition(b")")[2].split()
    if not facts:
        return True
    state, ticks, threads = facts[0], int(facts[11]), int(facts[17])
    if state == b"Z":
        return threads == 1  # The files of a process whose first thread has gone cannot be listed.
    before, user_ticks[thread] = user_ticks.setdefault(thread, ticks), ticks
    call = channel.read_file(thread + "/syscall").partition(b" ")[0]
    if call.startswith(b"running"):
        return ticks > before + 1
    return bool(call) and call not in CHANGING_CALLS


def has_unknown_name(link: bytes, path: bytes) -> bool:
    try:
        return path.endswith(b" (deleted)") and os.stat(link).st_nlink > 0
    except OSError:
        return True


def awaits_descriptors(pid: str) -> bool:
    """Reports whether descriptors have been sent to one of a process's sockets, and are in no process meanwhile."""
    for fd in gb_memory.entries(f"/proc/{pid}/fdinfo"):
        for line in channel.read_file(f"/proc/{pid}/fdinfo/{fd}").splitlines():
            if line.startswith(b"scm_fds:") and line.split()[1] != b"0":
                return True
    return False


def open_paths() -> "set[bytes] | None":
    """Returns the paths that can still change with no call of their own, or None if that cannot be known now."""
    pids = gb_memory.descendants()
    threads = [f"/proc/{pid}/task/{name}" for pid in pids for name in gb_memory.entries(f"/proc/{pid}/task")]
    past = [is_past_its_calls(thread) for thread in threads]  # Each must be seen, for the sake of the next look.
    if not pids or not all(past):
        return None
    descriptors = gb_open_files.descriptors()
    if any(has_unknown_name(link, path) for link, path in descriptors) or any(map(awaits_descriptors, pids)):
        return None
    # One search can miss a descriptor that a shell is moving to another number, so both count.
    paths = gb_open_files.writable_paths().union(path for _, path in descriptors)
    # A new process may have taken a descriptor over from one that we had yet to look at.
    return paths if gb_memory.descendants() == pids else None


def look(stirred: bool) -> None:
    """stirred says that a call has gone on since the last look."""
    global last_open, vain_looks
    if stirred:
        user_ticks.clear()
        vain_looks = 0
    paths = None if writes.questions else open_paths()
    if paths is None:
        if vain_looks < MAX_VAIN_LOOKS:
            loop.call_later(writes.QUIET * 2**vain_looks, writes.consider_resting)
        vain_looks += 1
        return
    vain_looks = 0
    if writes.known or paths != last_open:
        writes.send_news()
        writes.forget()
        channel.send(b"w", b"\0".join([*(b"open=" + path for path in paths), b"rest="]))
    last_open = paths
    if paths and not watch.is_pause:
        loop.call_later(WHILE_OPEN, writes.consider_resting)
