"""Keeps track of descendants where the supervisor has no PID namespace of its own."""

import os
import sys

PR_SET_CHILD_SUBREAPER = 36
SIGKILL = 9


def adopt_orphans() -> None:
    if sys.platform == "linux":
        try:
            import ctypes
        except ImportError:
            return  # The backend still ends the process group.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> "list[int]":
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def kill_descendants(program: int) -> None:
    try:
        if sys.platform != "linux":
            os.killpg(program, SIGKILL)
            return
        os.waitpid(-1, os.WNOHANG)  # Raises if there is no child, as is usual.
        # Each death hands us that process's children.
        while pids := children():
            for pid in pids:
                os.kill(pid, SIGKILL)
            for pid in pids:
                os.waitpid(pid, 0)
    except OSError:
        pass
