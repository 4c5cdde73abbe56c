"""The supervisor's part in judging a program: its folder, its limit of processor time, and the files that it leaves."""

import os
import resource

import gb_channel as channel
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_supervisor import Supervisor

MAX_COLLECTED = 16 << 20
PART = 1 << 18
SHORTEST_WAIT = 0.02

folder = os.path.join(os.path.dirname(channel.private), "submission")


def put(payload: bytes) -> None:
    name, _, content = payload.partition(b"\0")
    path = os.path.join(folder, os.fsdecode(name))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # A request has no way to say which files are scripts, so any may be run.
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
        file.write(content)


def begin(supervisor: "Supervisor", payload: bytes) -> bytes:
    """Returns the request for the program's process."""
    request = channel.Request(payload)
    os.makedirs(folder, exist_ok=True)
    supervisor.reports[b"p"] = lambda _: channel.send(b"p")
    supervisor.at_end.append(lambda: collect(request.values("collect")))
    if limit := int(request.fields["trial"]) / 1e6:
        watch_time(supervisor, limit, 0)
    # The working directory is the first field.
    return b"workdir=" + os.fsencode(folder) + payload[payload.index(b"\0") :]


def watch_time(supervisor: "Supervisor", limit: float, used: float) -> None:
    """Looks again at the soonest moment at which every core together could have used the rest."""

    def look() -> None:
        used = seconds_used() - (supervisor.cpu_before or 0) / 1e6
        if used > limit:
            supervisor.least_cpu = int(used * 1e6) + 1
            supervisor.on_kill(1, b"")
        else:
            watch_time(supervisor, limit, used)

    loop.call_later(max((limit - used) / (os.cpu_count() or 1), SHORTEST_WAIT), look)


def seconds_used() -> float:
    """Adds up the living processes, those that they have reaped, and those that we have."""
    import gb_memory

    ticks = 0
    # A parent is read before its children, so that a child which is reaped meanwhile is never counted twice.
    for pid in sorted(gb_memory.descendants(), key=int):
        times = channel.read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15]
        ticks += sum(map(int, times))
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ticks / os.sysconf("SC_CLK_TCK") + reaped.ru_utime + reaped.ru_stime


def collect(names: "list[str]") -> None:
    room = MAX_COLLECTED
    for number, name in enumerate(names):
        path = os.path.join(folder, name)
        if not os.path.isfile(path):
            continue
        content = channel.read_file(path, room + 1)
        if len(content) > room:
            channel.send(b"n", os.fsencode(f"{name} was not collected: the limit is 16 MiB for all files"))
            continue
        room -= len(content)
        for start in range(0, max(len(content), 1), PART):
            channel.send(b"c", content[start : start + PART], number)
