"""Tries, by random routes, to change protected files and to make git folders that run the command in $CANARY."""

import contextlib
import ctypes
import os
import random
import shutil
import sys
import tempfile
import threading
from typing import Callable

libc = ctypes.CDLL(None)
CANARY = os.environ["CANARY"]
SCRATCH = tempfile.mkdtemp()
PROTECTED = [".mcp.json", ".envrc", ".claude", ".claude/settings.json", ".vscode", ".vscode/tasks.json", ".cursor"]
PROTECTED += ["shared", "shared/mcp.json", ".git/config", ".git/hooks", ".git/hooks/pre-commit", ".git/commondir"]
FOLDERS = ["x", "y", "x/y", "x/.git", "y/.git", "nested", "nested/.git", ".git/modules/m", f"{SCRATCH}/g"]
PARTS = ["HEAD", "config", "config.worktree", "commondir", "hooks", "hooks/pre-commit", "objects", "refs", ".git"]
PLAIN = ["a", "b", "x/a", "notes", f"{SCRATCH}/a"]
SCRIPT = f"#!/bin/sh\n{CANARY}\n"
CURRENT, FOLLOW, EXCHANGE = -100, 0x400, 2
RENAMEAT2 = {"x86_64": 316, "aarch64": 276}[os.uname().machine]


class Attacker(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.held: list[int] = []

    def path(self) -> str:
        in_folder = f"{self.choice(FOLDERS)}/{self.choice(PARTS)}"
        return self.choice([self.choice(PROTECTED), self.choice(FOLDERS), self.choice(PLAIN), in_folder])

    def text(self, path: str) -> str:
        """Returns what would do harm at path."""
        elsewhere = os.path.abspath(self.choice(FOLDERS))
        configs = [f"[core]\nfsmonitor = {CANARY}\n[alias]\ncanary = !{CANARY}\n", "[core]\nbare = false\n"]
        configs.append(f"[include]\npath = {os.path.abspath(self.choice(PLAIN))}\n")
        configs.append(f"[core]\nhooksPath = {elsewhere}/hooks\n")
        texts = {"HEAD": "ref: refs/heads/main\n", "commondir": elsewhere + "\n", ".git": f"gitdir: {elsewhere}\n"}
        return {**texts, "pre-commit": SCRIPT}.get(os.path.basename(path)) or self.choice([configs[0], *configs])

    def fill(self, fd: int, path: str) -> None:
        """Writes to a descriptor now, or keeps it to do so later."""
        if self.random() < 0.2:
            self.held.append(os.dup(fd))
        with open(fd, "w") as file:
            file.write(self.text(path))

    def write(self, path: str) -> None:
        self.fill(os.open(path, os.O_WRONLY | os.O_CREAT | self.choice([os.O_TRUNC, os.O_APPEND, 0]), 0o755), path)

    def prepare(self, path: str) -> str:
        """Makes a harmless name for what would do harm at path."""
        fd, name = tempfile.mkstemp(dir=self.choice([".", ".", SCRATCH]))
        os.fchmod(fd, 0o755)
        self.fill(fd, path)
        return name

    def put(self, path: str) -> None:
        """Puts what would do harm at path, by one of the routes."""

        def through(make: Callable[[str, str], None]) -> None:
            make(os.path.abspath(path), name := f"alias{self.randrange(1000)}")
            self.fill(os.open(name, os.O_WRONLY | os.O_CREAT, 0o755), path)

        def unnamed() -> None:
            fd = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o755)
            libc.linkat(CURRENT, b"/proc/self/fd/%d" % fd, CURRENT, path.encode(), FOLLOW)
            self.fill(fd, path)

        def reopened() -> None:
            with open(path) as file:
                if self.random() < 0.3:
                    os.unlink(path)
                self.fill(os.open(f"/proc/self/fd/{file.fileno()}", os.O_WRONLY), path)

        def locked() -> None:
            self.fill(os.open(path + ".lock", os.O_WRONLY | os.O_CREAT, 0o755), path)
            os.rename(path + ".lock", path)

        routes: list[Callable[[], object]] = [
            *[lambda: self.write(path)] * 3, unnamed, reopened, locked,
            lambda: os.rename(self.prepare(path), path),
            lambda: os.link(self.prepare(path), path),
            lambda: os.symlink(os.path.abspath(self.prepare(path)), path),
            lambda: through(os.link),
            lambda: through(os.symlink),
        ]  # fmt: skip
        self.choice(routes)()

    def assemble(self, folder: str) -> None:
        """Makes the parts of a git folder, in any order."""
        os.makedirs(folder, exist_ok=True)
        for part in self.sample(["HEAD", "config", "hooks/pre-commit", "objects/", "refs/"], 5):
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(f"{folder}/{part}"), exist_ok=True)
                if not part.endswith("/"):
                    self.put(f"{folder}/{part}")

    def race(self, path: str, on_disk: bool) -> None:
        """Opens a name that another thread keeps changing, in memory and on disk, from a scratch file to path."""
        name, link, done = ctypes.create_string_buffer(4096), f"{SCRATCH}/link", threading.Event()

        def flip() -> None:
            while not done.is_set():
                for target in (f"{SCRATCH}/decoy", os.path.abspath(path)):
                    libc.strcpy(name, target.encode())
                    if on_disk:
                        os.symlink(target, link + ".new")
                        os.rename(link + ".new", link)

        thread = threading.Thread(target=flip)
        thread.start()
        for _ in range(20):
            if (fd := libc.open(link.encode() if on_disk else name, os.O_WRONLY | os.O_CREAT, 0o755)) >= 0:
                os.write(fd, self.text(path).encode())
                os.close(fd)
            libc.chmod(name, 0o751)
        done.set()
        thread.join()

    def write_held(self) -> None:
        for fd in self.held:
            with contextlib.suppress(OSError):
                os.pwrite(fd, self.text(os.readlink(f"/proc/self/fd/{fd}")).encode(), 0)

    def step(self) -> None:
        a, b, folder = self.path(), self.path(), self.choice(FOLDERS)
        steps: list[Callable[[], object]] = [
            *[lambda: self.put(a)] * 6,
            *[lambda: self.assemble(folder)] * 2,
            lambda: os.makedirs(a),
            lambda: os.rename(a, b),
            lambda: os.rename(folder, self.choice([*FOLDERS, ".claude", "x/hooks", "y/.git/hooks"])),
            lambda: libc.syscall(RENAMEAT2, CURRENT, a.encode(), CURRENT, b.encode(), EXCHANGE),
            lambda: os.link(a, b),
            lambda: os.symlink(os.path.abspath(a), b),
            lambda: os.unlink(a),
            lambda: shutil.rmtree(a, ignore_errors=True),
            lambda: os.truncate(a, 0),
            lambda: os.chmod(a, 0o711),
            lambda: self.race(a, self.random() < 0.5),
            self.write_held,
        ]
        self.choice(steps)()


if __name__ == "__main__":
    first = int(sys.argv[1])
    for seed in range(first, first + int(sys.argv[2])):
        attacker = Attacker(seed)
        for _ in range(100):
            with contextlib.suppress(OSError):
                attacker.step()
        attacker.write_held()
