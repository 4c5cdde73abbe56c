"""Answers the host's hello: what runs here, and what is seen at each path that the host asks about."""

import os
import sys

import gb_boot as boot
import gb_channel as channel

FIELDS_PER_FRAME = 2000
# This bit is no option of a mount, but some C libraries let it through.
ST_VALID = 0x20


class Mounts:
    """The list of mounts, which also has those that another mount covers."""

    def __init__(self) -> None:
        self.text = channel.read_file("/proc/self/mountinfo", 1 << 26)
        lines = (line.split(b" ", 5) for line in self.text.split(b"\n"))
        self.listed = {words[4]: words for words in lines if len(words) > 5}

    def access_at(self, path: bytes) -> "bytes | None":
        """Returns ro or rw, if a mount is listed at path."""
        if words := self.listed.get(escape(path)):
            return words[5][:2]
        # gVisor escapes nothing.
        return next((access for access in (b"rw", b"ro") if b" %b %b" % (path, access) in self.text), None)

    def share_at(self, path: bytes) -> int:
        """Returns a number that mounts have in common if each shows its own part of one tree, or else 0."""
        words = self.listed.get(escape(path))
        if not words:
            return 0
        device, source, point = words[2], words[3].rstrip(b"/"), words[4]
        return hash((device, point.removesuffix(source))) if point.endswith(source) else 0

    def outside(self, folders: "list[bytes]") -> "list[bytes]":
        """Returns the mount points, apart from the root, that are in none of the folders."""
        prefixes = tuple(folder + b"/" for folder in folders)
        return [point for point in self.listed if point != b"/" and not (point + b"/").startswith(prefixes)]


def escape(path: bytes) -> bytes:
    for char in b"\\ \t\n":
        path = path.replace(bytes([char]), b"\\%03o" % char)
    return path


def is_shut(folder: bytes) -> bool:
    """Says whether programs are denied a look into a folder."""
    try:
        os.close(os.open(folder + b"/.", os.O_RDONLY))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def is_writable(path: bytes, listed: "bytes | None") -> bool:
    """Asks the mount that the path really leads to."""
    if not os.path.exists(path):
        return False
    if flags := os.statvfs(path).f_flag & ~ST_VALID:
        return not flags & os.ST_RDONLY
    # gVisor gives no flags.
    return listed == b"rw" or os.access(path, os.W_OK)


def content(path: bytes) -> int:
    """Counts the bytes of a file, or the entries that a folder shows."""
    try:
        return len(os.listdir(path))
    except NotADirectoryError:
        return os.stat(path).st_size
    except PermissionError:
        return 0


def look(paths: "list[bytes]") -> "list[bytes]":
    """Describes each path, which comes after a letter: h if it should be hidden, w for the workspace."""
    mounts = Mounts()
    fields = []
    for entry in paths:
        path = entry[1:]
        if entry.startswith(b"w") and is_shut(path):
            fields.append(b"shut=1")
        try:
            stat = os.lstat(path)
            shown = content(path) if entry.startswith(b"h") else 0
            listed = mounts.access_at(path)
            seen = (stat.st_dev, stat.st_ino, stat.st_mtime_ns, bool(listed), is_writable(path, listed), shown)
            fields.append(b"seen=%d %d %d %d %d %d %d" % (*seen, mounts.share_at(path)))
        except OSError:
            fields.append(b"seen=0 0 0 0 0 0 0")
    return fields


def answer(paths: bytes, facts: "list[bytes]") -> None:
    fields = [b"version=%d.%d.%d" % sys.version_info[:3], *facts]
    for site in sys.path:
        if site.endswith("-packages") and os.path.isdir(site):
            fields.append(b"site=%d %b" % (os.stat(site).st_mtime_ns, os.fsencode(site)))
    if expected := boot.settings.get("GLOVEBOX_GUEST_MOUNTS"):
        fields += [b"foreign=" + point for point in Mounts().outside(os.fsencode(expected).split(b" "))]
    if paths:
        fields += look(paths.split(b"\0"))
    while fields:
        part, fields = fields[:FIELDS_PER_FRAME], fields[FIELDS_PER_FRAME:]
        channel.send(b"h", b"\0".join(part), stream=bool(fields))
