"""Finds the files in writable mounts that the sandbox's processes hold open. Writing to those stops no call."""

import os
import stat

import gb_channel as channel
import gb_loop as loop
import gb_memory
import gb_stopped as stopped
import gb_watch as watch

INTERVAL = 0.02
unnamed_bytes = 0


def processes() -> "list[bytes]":
    """Without a PID namespace /proc has the host's too, so all of it is searched only if a kernel lists no children."""
    pids = gb_memory.descendants() or filter(str.isdigit, os.listdir("/proc"))
    return [b"/proc/" + pid.encode() for pid in pids]


def descriptors() -> "list[tuple[bytes, bytes]]":
    """Returns each one that is open for writing: its link in /proc, and its file's path."""
    found = []
    for process in processes():
        try:
            links = [process + b"/fd/" + fd for fd in os.listdir(process + b"/fd")]
        except OSError:
            continue
        for link in links:
            try:
                if stopped.mode_of(link) & stat.S_IWUSR and watch.is_watched(path := os.readlink(link)):
                    found.append((link, path))
            except OSError:
                continue
    return found


def writable_paths() -> "set[bytes]":
    paths = {path for _, path in descriptors()}
    for process in processes():
        for line in channel.read_file(process.decode() + "/maps", 1 << 24).splitlines():
            words = line.split(None, 5)
            if len(words) == 6 and words[1][1::2] == b"ws" and watch.is_watched(words[5]):
                paths.add(words[5])
    return paths


def count_unnamed() -> None:
    """Keeps the host told of the size of files that have no name, which it cannot measure."""
    global unnamed_bytes
    if not watch.count_unnamed:
        return
    sizes = {}
    for link, path in descriptors():
        try:
            if path.endswith(b" (deleted)"):
                facts = os.stat(link)
                sizes[facts.st_dev, facts.st_ino] = facts.st_blocks * 512
        except OSError:
            continue
    if unnamed_bytes or sizes:
        unnamed_bytes = sum(sizes.values())
        channel.send(b"w", b"unnamed=%d" % unnamed_bytes)
    loop.call_later(INTERVAL, count_unnamed)
