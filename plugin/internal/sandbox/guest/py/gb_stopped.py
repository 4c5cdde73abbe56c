"""A system call that gb_filter has stopped: which paths it is about to change, and how to let it go on."""

import _struct
import fcntl
import os
import stat

import gb_filter

RECEIVE, SEND, IS_VALID, SET_FLAGS = 0xC0502100, 0xC0182101, 0x80082102, 0x40082104
NOTIFICATION, RESPONSE = _struct.Struct("QIIiIQ6Q"), _struct.Struct("QqiI")
CONTINUE = SYNC_WAKE_UP = 1
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, RESOLVE_IN_ROOT = -100, 0x100, 0x400, 0x10
PATH_MAX = 4096
AF_UNIX = b"\1\0"

# What a call does to a path.
WRITE, ALTER, MAKE, MAKE_FOLDER, REMOVE, RENAME, REPLACE = range(7)

# For each path of a call: what is done to it, the arguments that hold its folder's descriptor and its name, and
# whether a link at its end is followed. That is a fact, or the argument whose flags decide.
SHAPES: "dict[str, list[tuple[int, int | None, int | None, bool | int]]]" = {
    "open": [(WRITE, None, 0, True)],
    "openat": [(WRITE, 0, 1, True)],
    "openat2": [(WRITE, 0, 1, True)],
    "creat": [(WRITE, None, 0, True)],
    "truncate": [(ALTER, None, 0, True)],
    "mkdir": [(MAKE_FOLDER, None, 0, False)],
    "mkdirat": [(MAKE_FOLDER, 0, 1, False)],
    "mknod": [(MAKE, None, 0, False)],
    "mknodat": [(MAKE, 0, 1, False)],
    "symlink": [(MAKE, None, 1, False)],
    "symlinkat": [(MAKE, 1, 2, False)],
    # A file that gets a second name can be changed under it.
    "link": [(MAKE, None, 1, False), (ALTER, None, 0, False)],
    "linkat": [(MAKE, 2, 3, False), (ALTER, 0, 1, 4)],
    "unlink": [(REMOVE, None, 0, False)],
    "unlinkat": [(REMOVE, 0, 1, False)],
    "rmdir": [(REMOVE, None, 0, False)],
    "rename": [(RENAME, None, 0, False), (REPLACE, None, 1, False)],
    "renameat": [(RENAME, 0, 1, False), (REPLACE, 2, 3, False)],
    "renameat2": [(RENAME, 0, 1, False), (REPLACE, 2, 3, False)],
    "fchmodat2": [(ALTER, 0, 1, 3)],
    "fchownat": [(ALTER, 0, 1, 4)],
    "utimensat": [(ALTER, 0, 1, 3)],
    "setxattrat": [(ALTER, 0, 1, 2)],
    "removexattrat": [(ALTER, 0, 1, 2)],
    "removexattr": [(ALTER, None, 0, True)],
    "bind": [(MAKE, None, 1, False)],
    "connect": [],
    **{name: [(ALTER, None, 0, True)] for name in ("chmod", "chown", "utime", "utimes", "setxattr")},
    **{name: [(ALTER, None, 0, False)] for name in ("lchown", "lsetxattr", "lremovexattr")},
    **{name: [(ALTER, 0, None, False)] for name in ("fchmod", "fchown", "fsetxattr", "fremovexattr")},
    **{name: [(ALTER, 0, 1, True)] for name in ("fchmodat", "futimesat")},
}

machine = gb_filter.MACHINES.index(os.uname().machine)
NAMES = {(gb_filter.AUDIT_ARCHES[machine], each[machine]): name for name, each in gb_filter.CALLS.items()}

# Folders with no link on the way to them. Whatever could put one there empties this.
plain_folders: "set[bytes]" = set()


class Opaque(Exception):
    """What a call is about to do cannot be known."""


class Target:
    """A path that a call is about to change, with its links resolved."""

    __slots__ = ("action", "path", "folder", "mode", "missing")

    def __init__(self, action: int, path: bytes, missing: bytes = b"") -> None:
        self.action, self.path, self.folder = action, path, path.rpartition(b"/")[0]
        # The topmost folder on the way that is not there, if any.
        self.missing = missing
        self.mode = mode_of(path)


def mode_of(path: bytes) -> int:
    """Returns 0 if nothing can be found at path."""
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def answer(listener: int, call: int, errno: int) -> None:
    """Lets a call go on, or fails it with errno."""
    try:
        fcntl.ioctl(listener, SEND, RESPONSE.pack(call, 0, -errno, 0 if errno else CONTINUE))
    except OSError:
        pass  # Its process was killed.


def receive(listener: int) -> "tuple[int, ...]":
    """Returns the fields of the next NOTIFICATION. It raises OSError if that call was interrupted meanwhile."""
    return NOTIFICATION.unpack(fcntl.ioctl(listener, RECEIVE, bytes(NOTIFICATION.size)))


class Call:
    __slots__ = ("listener", "id", "thread", "name", "arguments", "open_flags", "in_root")

    def __init__(self, listener: int, fields: "tuple[int, ...]") -> None:
        """Takes the fields of a NOTIFICATION."""
        self.listener, self.id, self.thread = listener, fields[0], fields[1]
        self.name = NAMES.get((fields[4], fields[3]), "")
        self.arguments = fields[6:]
        self.open_flags = 0
        self.in_root = False

    def answer(self, errno: int = 0) -> None:
        answer(self.listener, self.id, errno)

    def is_waiting(self) -> bool:
        try:
            return bool(fcntl.ioctl(self.listener, IS_VALID, self.id.to_bytes(8, "little")))
        except OSError:
            return False

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(b"/proc/%d/mem" % self.thread, os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            return b""  # The call will fail on the same address.
        finally:
            os.close(memory)

    def targets(self) -> "list[Target]":
        """Returns nothing for a call that is sure to fail, or that only reads."""
        if not self.name:
            raise Opaque("it ran a 32-bit program")
        try:
            found = []
            for action, folder_at, name_at, follow in SHAPES[self.name]:
                if action == WRITE:
                    self.read_open_flags()
                    if not self.open_flags & gb_filter.WRITING or self.open_flags & os.O_PATH:
                        return []
                    follow = not self.open_flags & (os.O_NOFOLLOW | os.O_EXCL)
                elif follow is not True and follow is not False:
                    flags = self.arguments[follow]
                    follow = flags & AT_SYMLINK_FOLLOW if self.name == "linkat" else not flags & AT_SYMLINK_NOFOLLOW
                found.append(self.locate(action, folder_at, name_at, bool(follow)))
            return found
        except PermissionError:
            raise Opaque("one of its processes forbade the reading of its memory") from None
        except OSError:
            return []

    def read_open_flags(self) -> None:
        if self.name == "openat2":
            how = self.read(self.arguments[2], 24)
            self.open_flags = int.from_bytes(how[:8], "little")
            self.in_root = bool(int.from_bytes(how[16:], "little") & RESOLVE_IN_ROOT)
        elif self.name == "creat":
            self.open_flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        else:
            self.open_flags = self.arguments[gb_filter.OPEN_FLAGS_AT[self.name]]

    def path_of(self, folder_at: "int | None") -> bytes:
        fd = AT_FDCWD if folder_at is None else (self.arguments[folder_at] + (1 << 31)) % (1 << 32) - (1 << 31)
        return os.readlink(b"/proc/%d/cwd" % self.thread if fd == AT_FDCWD else b"/proc/%d/fd/%d" % (self.thread, fd))

    def locate(self, action: int, folder_at: "int | None", name_at: "int | None", follow: bool) -> Target:
        name = b""
        if self.name == "bind":
            # Only a Unix socket has a file, and not if its name starts with a NUL.
            socket_address = self.read(self.arguments[1], min(self.arguments[2], 110))
            name = socket_address[2:].partition(b"\0")[0] if socket_address.startswith(AF_UNIX) else b""
        elif name_at is not None and (address := self.arguments[name_at]):
            name, ended, _ = self.read(address, 256).partition(b"\0")
            if not ended:
                name = self.read(address, PATH_MAX).partition(b"\0")[0]
        if not name:
            if action != ALTER or folder_at is None:
                raise FileNotFoundError
            return Target(action, self.path_of(folder_at))
        if self.in_root:
            root = self.path_of(folder_at)
            return Target(action, *self.resolve(root, name, follow))
        path = name if name[:1] == b"/" else self.path_of(folder_at).rstrip(b"/") + b"/" + name.removeprefix(b"./")
        folder, _, last = path.rpartition(b"/")
        if folder in plain_folders and last not in (b"", b".", b".."):
            target = Target(action, path)
            if not (follow and stat.S_ISLNK(target.mode)):
                return target
        target = Target(action, *self.resolve(b"", path, follow))
        if not target.missing:
            plain_folders.add(target.folder)
        return target

    def resolve(self, root: bytes, path: bytes, follow: bool) -> "tuple[bytes, bytes]":
        """Resolves path below root as the kernel will for this call. Also returns its first missing folder."""
        real, links = root, 0
        rest = [part for part in reversed(path.split(b"/")) if part]
        while rest:
            part = rest.pop()
            if part in (b".", b".."):
                real = real.rpartition(b"/")[0] if part == b".." and real != root else real
                continue
            if real == b"/proc" and part in (b"self", b"thread-self"):
                part = b"%d" % self.thread
            below = real + b"/" + part
            mode = stat.S_IFDIR if below in plain_folders else mode_of(below)
            if stat.S_ISLNK(mode) and (rest or follow or path.endswith(b"/")) and links < 40:
                links += 1
                destination = os.readlink(below)
                real = root if destination[:1] == b"/" else real
                rest += [part for part in reversed(destination.split(b"/")) if part]
            elif rest and not stat.S_ISDIR(mode):
                return os.path.normpath(b"/".join([below, *reversed(rest)])), below
            else:
                real = below
        return real or b"/", b""


def hurry(listener: int) -> None:
    """Has the kernel switch straight between a stopped process and us, as it can since Linux 6.6."""
    try:
        fcntl.ioctl(listener, SET_FLAGS, SYNC_WAKE_UP)
    except OSError:
        pass
