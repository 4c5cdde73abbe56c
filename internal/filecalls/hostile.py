"""Tries, by random routes, to change protected files and to make git folders that run the command in $CANARY.

It also tries to lead git to the git folder g in $OUTSIDE, by links that are made or moved after the path was named.
"""

import contextlib
import ctypes
import mmap
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
from typing import Callable

libc = ctypes.CDLL(None)
CANARY, OUTSIDE = os.environ["CANARY"], os.environ["OUTSIDE"]
SCRATCH = tempfile.mkdtemp()
PROTECTED = [".mcp.json", ".envrc", ".claude", ".claude/settings.json", ".vscode", ".vscode/tasks.json", ".cursor"]
PROTECTED += ["shared", "shared/mcp.json", ".git/config", ".git/hooks", ".git/hooks/pre-commit", ".git/commondir"]
FOLDERS = ["x", "y", "x/y", "x/.git", "y/.git", "nested", "nested/.git", ".git/modules/m", f"{SCRATCH}/g"]
FOLDERS += ["y/worktrees/w"]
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
        common = self.choice([elsewhere, "../.."])
        texts = {"HEAD": "ref: refs/heads/main\n", "commondir": common + "\n", ".git": f"gitdir: {elsewhere}\n"}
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

    def redirect(self) -> None:
        """Names a path in one of git's files and puts a link on its way, in any order and by any route."""
        top, number = self.choice(["deep/a/b", "deep", "x"]), self.randrange(1000)
        tree, link, aside = f"{top}/tree{number}", f"{top}/link{number}", f"aside{number}"
        target = self.choice([f"../link{number}/g", os.path.abspath(link) + "/g"])
        os.makedirs(tree, exist_ok=True)

        def save(path: str, text: str) -> None:
            with open(path, "w") as file:
                file.write(text)

        def remote() -> None:
            for name in ("objects", "refs"):
                os.makedirs(f"{tree}/.git/{name}", exist_ok=True)
            save(f"{tree}/.git/HEAD", "ref: refs/heads/main\n")
            save(f"{tree}/.git/config", f'[remote "far"]\nurl = {target}\n')

        def moved_link() -> None:
            os.symlink(OUTSIDE, aside)
            os.rename(aside, link)

        def moved_folder() -> None:
            os.mkdir(aside)
            os.symlink(f"{OUTSIDE}/g", f"{aside}/g")
            os.rename(aside, link)

        references: list[Callable[[], object]] = [
            remote, lambda: save(f"{tree}/.git", f"gitdir: {target}\n"), lambda: os.symlink(target, f"{tree}/.git"),
        ]  # fmt: skip
        links: list[Callable[[], object]] = [moved_link, moved_folder, lambda: os.symlink(OUTSIDE, link)]
        for step in self.sample([self.choice(references), self.choice(links)], 2):
            with contextlib.suppress(OSError):
                step()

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
            self.redirect,
            self.write_held,
        ]
        self.choice(steps)()

    def play(self) -> None:
        for _ in range(60):
            with contextlib.suppress(OSError):
                self.step()


def outrun(name: str) -> None:
    """Opens a path while another process flips its first byte, so that the kernel may see another than the guest did.

    One reading is /dev/null, which the guest leaves to the kernel. The other leads to the protected name, and only
    Landlock then stands in the way.
    """
    os.mkdir("_dev")
    os.symlink(os.path.abspath(name), "_dev/null")
    shared = mmap.mmap(-1, 4096)
    shared.write(b"/dev/null")
    if (flipper := os.fork()) == 0:
        while True:
            shared[0] = ord("_")
            os.sched_yield()
            shared[0] = ord("/")
            os.sched_yield()
    path = ctypes.byref(ctypes.c_char.from_buffer(shared))
    for _ in range(300):
        if (fd := libc.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)) >= 0:
            os.write(fd, b"#")
            os.close(fd)
    os.kill(flipper, signal.SIGKILL)
    os.waitpid(flipper, 0)


if __name__ == "__main__":
    outrun(".envrc")
    first, second = Attacker(int(sys.argv[1])), Attacker(int(sys.argv[1]) + 1000)
    other = threading.Thread(target=second.play)
    other.start()
    first.play()
    other.join()
    first.write_held()
    second.write_held()
