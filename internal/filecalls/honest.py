"""Makes random file calls, many of which fail, and prints all that came of them."""

import ctypes
import errno
import fcntl
import os
import random
import socket
import stat
import struct
import sys
from typing import Any, Callable, Union

libc = ctypes.CDLL(None, use_errno=True)
NAMES = ["a", "b", "c", "d", "d", "e"]
MODES = [0o777, 0o755, 0o755, 0o700, 0o666, 0o644, 0o555, 0o444, 0o200, 0o1777]
OPEN_FLAGS = [os.O_CREAT] * 5 + [os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW, os.O_DIRECTORY, os.O_CLOEXEC]
OPEN_FLAGS += [os.O_TMPFILE, os.O_PATH, os.O_SYNC, os.O_NOCTTY]
CURRENT, NOFOLLOW, REMOVEDIR, FOLLOW, EMPTY_PATH = -100, 0x100, 0x200, 0x400, 0x1000
OPENAT2, RENAMEAT2 = 437, {"x86_64": 316, "aarch64": 276}[os.uname().machine]
# The descriptors that the calls use, whatever else the process has open.
SLOTS = range(100, 106)


def call(name: str, *arguments: Union[int, str, bytes, None]) -> int:
    words = [ctypes.c_long(a) if isinstance(a, int) else a.encode() if isinstance(a, str) else a for a in arguments]
    if (result := int(getattr(libc, name)(*words))) < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def keep(fd: int, slot: int) -> str:
    """Moves a new descriptor to a slot, writes to it, and describes it."""
    flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC)
    facts = f"{flags:o} {os.get_inheritable(fd)} {os.fstat(fd).st_mode:o}"
    if stat.S_ISREG(os.fstat(fd).st_mode):
        if flags & os.O_ACCMODE:
            os.write(fd, b"%d" % slot)
        os.dup2(fd, slot)
    elif stat.S_ISDIR(os.fstat(fd).st_mode):
        os.dup2(fd, slot)
    os.close(fd)
    return facts


def open_at(folder: int, name: str, flags: int, mode: int, slot: int) -> str:
    return keep(call("openat", folder, name, flags, mode), slot)


def open_how(folder: int, name: str, flags: int, mode: int, resolve: int, slot: int) -> str:
    return keep(call("syscall", OPENAT2, folder, name, struct.pack("QQQ", flags, mode, resolve), 24), slot)


def is_opaque(folder: int, name: str) -> bool:
    """Reports whether name is a folder that its owner cannot wholly read. A sandbox does not let one be moved."""
    try:
        facts = os.lstat(name, dir_fd=folder)
        if not stat.S_ISDIR(facts.st_mode) or facts.st_mode & 0o500 != 0o500:
            return stat.S_ISDIR(facts.st_mode)
        fd = os.open(name, os.O_RDONLY, dir_fd=folder)
    except OSError:
        return False
    found = any(is_opaque(fd, each) for each in os.listdir(fd))
    os.close(fd)
    return found


def is_cut_off(link: str) -> bool:
    """Reports whether a link in /proc leads below a folder that cannot be searched."""
    try:
        os.lstat(os.readlink(link))
    except OSError as error:
        return error.errno == errno.EACCES
    return False


def let_go_of_what_is_cut_off(top: str) -> None:
    """A sandbox may refuse changes there, since the host can neither judge nor journal what it cannot reach."""
    if is_cut_off("/proc/self/cwd"):
        os.chmod(top, 0o755)
        os.chdir(top)
    for slot in SLOTS:
        if is_cut_off(f"/proc/self/fd/{slot}"):
            os.close(slot)


def rename(folder: int, name: str, to_folder: int, to_name: str, flags: int) -> "int | str":
    if is_opaque(folder, name) or is_opaque(to_folder, to_name):
        return "left out"
    if folder == to_folder == CURRENT and not flags:
        return call("rename", name, to_name)
    return call("syscall", RENAMEAT2, folder, name, to_folder, to_name, flags)


def chown(folder: int, name: str, names_owner: bool, flags: int) -> int:
    # The number is not printed, since a rootless engine gives the user another.
    return call("fchownat", folder, name, os.getuid() if names_owner else -1, -1, flags)


def bind(name: str) -> str:
    if "--no-sockets" in sys.argv:
        return "left out"
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(name)
        server.listen()
        client.connect(name)
        return "connected"


class Dice(random.Random):
    def __init__(self, seed: int, top: str) -> None:
        super().__init__(seed)
        self.top = top

    def relative(self) -> str:
        parts = self.choices(NAMES + ["."], k=self.choice([1, 1, 1, 2, 2, 3]))
        return "/".join(parts) + self.choice([""] * 12 + ["/", "//", "/.", "/" + "n" * 256])

    def path(self) -> str:
        if self.random() < 0.02:
            return ""
        starts = [self.top + "/", self.top + "/d/../", "/proc/self/cwd/", f"/proc/self/fd/{self.slot()}/"]
        return self.choice([""] * 12 + starts) + self.relative()

    def followed(self) -> str:
        """Returns a path for a call that follows links."""
        return self.choice([self.path()] * 5 + [f"/proc/self/fd/{self.slot()}", f"/dev/fd/{self.slot()}"])

    def slot(self) -> int:
        return self.choice(SLOTS)

    def at(self) -> "tuple[int, str]":
        return self.choice([CURRENT] * 4 + [self.slot()]), self.path()

    def mode(self) -> int:
        return self.choice(MODES)

    def flags(self) -> int:
        flags = self.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR]) | os.O_NONBLOCK
        for flag in self.sample(OPEN_FLAGS, self.randrange(4)):
            flags |= flag
        return flags

    def times(self) -> "bytes | None":
        fractions = [0, 5, 999_999_999, (1 << 30) - 2]
        return self.choice([None, struct.pack("4q", 7, self.choice(fractions), 9, self.choice(fractions))])

    def step(self) -> "tuple[Any, ...]":
        at_flags, names_owner = self.choice([0, 0, NOFOLLOW, EMPTY_PATH]), self.choice([False, True])
        steps: list[Callable[[], tuple[Any, ...]]] = [
            *[lambda: (open_at, *self.at(), self.flags(), self.mode(), self.slot())] * 6,
            lambda: (open_at, CURRENT, self.followed(), self.flags() & ~os.O_NOFOLLOW, self.mode(), self.slot()),
            lambda: (open_how, *self.at(), self.flags(), self.choice([0, 0o640]), self.choice([0, 4, 8, 16]), 100),
            *[lambda: (call, "mkdirat", *self.at(), self.mode())] * 3,
            lambda: (call, "mkdir", self.path(), self.mode()),
            lambda: (call, "mkfifoat", *self.at(), self.mode()),
            lambda: (call, "symlinkat", self.choice(["", self.top + "/"]) + self.relative(), *self.at()),
            lambda: (call, "linkat", *self.at(), *self.at(), self.choice([0, FOLLOW])),
            lambda: (call, "linkat", CURRENT, f"/proc/self/fd/{self.slot()}", *self.at(), FOLLOW),
            lambda: (call, "unlinkat", *self.at(), self.choice([0, 0, REMOVEDIR])),
            lambda: (call, self.choice(["unlink", "rmdir"]), self.path()),
            lambda: (rename, CURRENT, self.path(), CURRENT, self.path(), 0),
            lambda: (rename, *self.at(), *self.at(), self.randrange(4)),
            lambda: (call, "truncate", self.followed(), self.choice([-1, 0, 2, 50])),
            lambda: (call, "chmod", self.followed(), self.mode()),
            lambda: (call, "fchmod", self.slot(), self.mode()),
            lambda: (chown, *self.at(), names_owner, at_flags),
            lambda: (call, "utimensat", *self.at(), self.times(), at_flags),
            lambda: (call, "futimens", self.slot(), self.times()),
            lambda: (call, self.choice(["setxattr", "lsetxattr"]), self.path(), "user.x", "v", 1, self.randrange(3)),
            lambda: (call, "fsetxattr", self.slot(), "user.x", "w", 1, 0),
            lambda: (call, "removexattr", self.followed(), "user.x"),
            lambda: (bind, self.relative()[:50]),
            lambda: (os.umask, self.choice([0, 0o022, 0o022, 0o077, 0o027])),
            lambda: (os.chdir, self.choice([self.top, self.top, self.relative()])),
        ]
        return self.choice(steps)()


def describe(path: str, top: str) -> None:
    facts = os.lstat(path)
    words: list[object] = [path, f"{facts.st_mode:o}", facts.st_mtime_ns if facts.st_mtime < 10 else "now"]
    if stat.S_ISLNK(facts.st_mode):
        words.append(os.readlink(path))
    elif stat.S_ISREG(facts.st_mode):
        os.chmod(path, facts.st_mode | 0o400)
        with open(path, "rb") as file:
            words += [facts.st_nlink, file.read(), os.listxattr(path)]
    print(*(str(word).replace(top, "TOP") for word in words))
    if stat.S_ISDIR(facts.st_mode):
        os.chmod(path, 0o700)
        for name in sorted(os.listdir(path)):
            describe(f"{path}/{name}", top)


def play(seed: int, top: str) -> None:
    os.umask(0o022)
    os.mkdir(top)
    os.chdir(top)
    dice = Dice(seed, top)
    for _ in range(200):
        function, *arguments = dice.step()
        try:
            result = function(*arguments)
        except OSError as error:
            result = errno.errorcode[error.errno or 0]
        print(f"{seed} {function.__name__}{arguments}: {result}".replace(top, "TOP").replace("n" * 256, "LONG"))
        let_go_of_what_is_cut_off(top)
    os.closerange(SLOTS[0], SLOTS[-1] + 1)
    describe(top, top)
    print()


if __name__ == "__main__":
    here, first = os.getcwd(), int(sys.argv[1])
    for each in range(first, first + int(sys.argv[2])):
        play(each, f"{here}/{each}")
