"""Samples the memory of the program's processes taken together.

The kernel keeps the peak of each process, but not of their sum; and a cgroup's peak counts the page cache.
"""

import os
import time

import gb_channel as channel
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_supervisor import Supervisor

INTERVAL = 0.05
# Samples are spaced so that they take at most this share of a processor.
MAX_SHARE = 0.01


def entries(folder: str) -> "list[str]":
    try:
        return os.listdir(folder)
    except OSError:
        return []


def descendants() -> "list[str]":
    if os.getpid() == 1:
        return [name for name in entries("/proc") if name.isdigit() and name != "1"]
    found = [str(os.getpid())]
    for pid in found:
        for thread in entries(f"/proc/{pid}/task"):
            found += channel.read_file(f"/proc/{pid}/task/{thread}/children").decode().split()
    return found[1:]


def share_of_memory(pid: str) -> int:
    """Returns the bytes that a process has in memory, with each shared page divided among its sharers."""
    sizes = channel.read_file(f"/proc/{pid}/smaps_rollup") or channel.read_file(f"/proc/{pid}/smaps")
    return 1024 * sum(int(line.split()[1]) for line in sizes.splitlines() if line.startswith(b"Pss:"))


def watch(supervisor: "Supervisor") -> None:
    began = time.process_time()
    pids = descendants()
    if len(pids) > 1:
        supervisor.peak_memory = max(supervisor.peak_memory, sum(map(share_of_memory, pids)))
    cost = time.process_time() - began
    loop.call_later(max(INTERVAL, cost / MAX_SHARE), supervisor.watch_memory)
