"""Foresees the writes that the sandbox will refuse, and tells the host. The kernel does the refusing."""

import os
import stat

import gb_channel as channel
import gb_stopped as stopped

# For each error. Programs meet many a missing folder of their own, which must not crowd out the rest.
MAX_REPORTS = 100
OWN_FOLDERS = tuple(os.fsencode(os.environ[name]) + b"/" for name in ("HOME", "TMPDIR") if name in os.environ)
OWN_FOLDERS += (b"/dev/", b"/proc/")

reported: "dict[bytes, set[bytes]]" = {}
mount_points: "set[bytes]" = set()


def is_read_only(path: bytes) -> bool:
    try:
        return bool(os.statvfs(path or b"/").f_flag & os.ST_RDONLY)
    except OSError:
        return False


def is_mount_point(path: bytes) -> bool:
    if not mount_points:
        lines = channel.read_file("/proc/self/mountinfo", 1 << 26).splitlines()
        mount_points.update(line.split(b" ")[4] for line in lines)
    for char in b"\\ \t\n":
        path = path.replace(bytes([char]), b"\\%03o" % char)
    return path in mount_points


def foresee(target: stopped.Target, watched: bool, confinement: "str | None") -> bytes:
    """Returns the name of the error with which the sandbox will refuse a change, if it will."""
    if target.missing:
        return b"ENOENT"
    if target.path.startswith(b"/proc/") and not target.mode:
        return b""  # Nothing can be made there, outside either.
    if confinement == "rules" and not watched:
        return b"" if (target.path + b"/").startswith(OWN_FOLDERS) else b"EACCES"
    if target.mode and target.action in (stopped.WRITE, stopped.ALTER) and not stat.S_ISLNK(target.mode):
        return b"EROFS" if is_read_only(target.path) else b""
    if not os.access(target.folder or b"/", os.W_OK):
        if is_read_only(target.folder):
            return b"EROFS"
        # The folders on the way to a mount are the backend's, and need not be ours to write in.
        return b"" if watched else b"EACCES"
    return b"EBUSY" if target.mode and is_mount_point(target.path) else b""


def is_probe(call: stopped.Call, target: stopped.Target) -> bool:
    """Tells a write that a program tries only in case it can, as SQLite and git do."""
    flags = call.open_flags & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND)
    if target.mode and flags == os.O_RDWR | os.O_CREAT:
        return True
    return target.path.endswith(b"/index.lock")


def is_cache(call: stopped.Call, target: stopped.Target) -> bool:
    """Tells a write whose refusal is never why a run fails. A failing test must not be blamed on the sandbox."""
    if target.path.endswith(b"/index.lock"):
        words = channel.read_file(f"/proc/{call.thread}/cmdline").split(b"\0")[1:]
        return next((word for word in words if word[:1] != b"-" and b"=" not in word), b"") in (b"status", b"diff")
    return any(name in target.path + b"/" for name in (b"/__pycache__/", b"/.pytest_cache/", b"/pytest-cache-files-"))


def report(call: stopped.Call, target: stopped.Target, error: bytes) -> None:
    paths = reported.setdefault(error, set())
    if len(paths) < MAX_REPORTS and target.path not in paths and not is_cache(call, target):
        paths.add(target.path)
        fields = b"errno=%b\0path=%b\0missing=%b" % (error, target.path, target.missing)
        channel.send(b"r", fields, stream=is_probe(call, target))
