"""Keeps the working folders of a judge and a submission the same, so that each can read what the other writes."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# What Python would import stays where it is, so that no program which a test starts finds the submission's.
CODE = (".py", ".pyc", ".so", ".pth", "__pycache__")
MAX_FILE = 16 << 20


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root
        self.known: dict[str, Any] = {}
        for name, stamp in self.scan():
            self.remember(name, stamp)

    def scan(self, inside: str = "") -> Iterator[tuple[str, Any]]:
        """Yields each file with its time and size, and each folder with True."""
        for entry in list(os.scandir(f"{self.root}/{inside}")):
            if entry.name.endswith(CODE):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield inside + entry.name, True
                yield from self.scan(f"{inside}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                yield inside + entry.name, (entry.stat().st_mtime_ns, entry.stat().st_size)

    def remember(self, name: str, stamp: Any) -> None:
        if stamp is not True:
            # A write within the same tick of the clock would leave the time as it is, unless that is set back.
            path = f"{self.root}/{name}"
            os.utime(path, ns=(stamp[0] - 1000, stamp[0] - 1000))
            stamp = os.stat(path).st_mtime_ns, stamp[1]
        self.known[name] = stamp

    def changes(self) -> list[Any]:
        """Returns each path that has changed here, with its content: True for a folder, and None if it is gone."""
        changed: list[Any] = []
        try:
            if (found := dict(self.scan())) == self.known:
                return changed
            for name in sorted(self.known.keys() - found.keys(), reverse=True):
                del self.known[name]
                changed.append([name, None])
            for name, stamp in found.items():
                if stamp != self.known.get(name) and (stamp is True or stamp[1] <= MAX_FILE):
                    self.remember(name, stamp)
                    changed.append([name, stamp is True or read(f"{self.root}/{name}")])
        except OSError:
            pass  # A thread has removed it meanwhile, or it was made unreadable.
        return changed

    def apply(self, name: str, content: Any) -> None:
        path = f"{self.root}/{name}"
        # The judge's links lead to files of the tests.
        if os.path.realpath(path) != path or any(part.endswith(CODE) for part in name.split("/")):
            return
        try:
            if content is None:
                del self.known[name]
                (os.rmdir if os.path.isdir(path) else os.remove)(path)
            elif content is True:
                os.makedirs(path, exist_ok=True)
                self.remember(name, True)
            else:
                with open(path, "wb") as file:
                    file.write(content.encode("latin-1"))
                self.remember(name, (os.stat(path).st_mtime_ns, len(content)))
        except (OSError, KeyError):
            pass  # Something of this side's own is in the way.


def read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode("latin-1")
