"""Tells the host how the program ended, and sends the figures that it left."""

import os

import gb_boot as boot
import gb_channel as channel

MAX_FIGURES = 16
MAX_FIGURE_BYTES = 8 << 20
FIGURE_PART = 1 << 18
USER_PACKAGES = "/glovebox/home/.local/lib"
CGROUP_COUNTERS = ("memory.events", "memory/memory.oom_control", "pids.events", "pids/pids.events")


def find_counters() -> "list[str]":
    """Returns the files in which the sandbox's own cgroup counts memory kills and refused forks."""
    if "GLOVEBOX_COUNTERS" in boot.settings:
        return boot.settings["GLOVEBOX_COUNTERS"].split(":")
    if os.getpid() != 1:
        return []  # These would be the host's.
    return [path for name in CGROUP_COUNTERS if os.path.exists(path := "/sys/fs/cgroup/" + name)]


# By file: the count at the last report, in a sandbox that takes turns.
reported: "dict[str, int]" = {}


def limits_hit(code: int) -> "list[bytes]":
    fields = []
    for path in find_counters():
        limit, key = (b"pids", b"max ") if "pids" in os.path.basename(path) else (b"memory", b"oom_kill ")
        # A program that succeeded has coped with a refused fork, but may never have learnt of a kill.
        if code or limit == b"memory":
            lines = channel.read_file(path).splitlines()
            count = sum(int(line[len(key) :]) for line in lines if line.startswith(key))
            if count > reported.get(path, 0):
                reported[path] = count
                fields.append(b"limit=" + limit)
    return fields


def private_files() -> "list[str]":
    try:
        return [os.path.join(channel.private, name) for name in sorted(os.listdir(channel.private))]
    except OSError:
        return []


def send_figures() -> None:
    paths = [path for path in private_files() if path.endswith(".png")]
    for number, path in enumerate(paths[:MAX_FIGURES]):
        picture = channel.read_file(path, MAX_FIGURE_BYTES + 1)
        for start in range(0, len(picture), FIGURE_PART):
            channel.send(b"g", picture[start : start + FIGURE_PART], number)
    if len(paths) > MAX_FIGURES:
        channel.send(b"n", b"only the first %d figures are returned" % MAX_FIGURES)


def send(code: int, usage: "list[bytes]") -> None:
    """Sends the last frames of a run. code is below zero for a signal."""
    send_figures()
    channel.send(b"x", b"\0".join([b"code=%d" % code, *usage, *limits_hit(code)]))


def warn_of_lost_packages() -> None:
    """pip reports success when it falls back to HOME, which goes with the sandbox."""
    if os.access(USER_PACKAGES, os.F_OK):
        channel.send(
            b"n",
            b"sandbox: packages installed in HOME are gone now that the program has ended; to keep one, name it in "
            b"packages (--with on the command line), or install it in the workspace's .venv",
        )


def remove_figures() -> None:
    for path in private_files():
        if path.endswith(".png"):
            os.remove(path)


def clean_up() -> None:
    """Removes the private folder, which on the host would outlive us."""
    try:
        for path in private_files():
            os.remove(path)
        os.rmdir(channel.private)
    except OSError:
        pass
