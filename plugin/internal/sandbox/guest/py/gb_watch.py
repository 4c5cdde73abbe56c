"""The supervisor's hold on the calls that gb_filter stops. It is small, so that a run which writes nothing pays little.

Outside a run, a change to a writable mount waits for the next run to begin, and is then part of it.
"""

import _socket
import os
import select

import gb_boot as boot
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# A sandbox that has waited this many seconds for its request is a spare, with time to get ready.
IDLE = 0.05
# What the host has asked for: "on" and the writable mounts, or "connect" to stop only for the network.
SETTING = boot.settings.get("GLOVEBOX_GUEST_WATCH", "")
# The writable mounts, each with a slash at its end.
ROOTS = tuple(bytes.fromhex(root).rstrip(b"/") + b"/" for root in SETTING.split()[1:])

listener = -1
runs = 0
# What refuses the present run's writes: "mounts", "rules" or "nothing". It is None outside a run.
confinement: "str | None" = None
count_unnamed = False
# Whether the run is the pause between two cells, in which we must stay idle.
is_pause = False
# What to call when a change has begun to wait for a run.
on_hold: "list[Callable[[], object]]" = []
# What to call once, when the host has answered every announcement.
when_announced: "list[Callable[[], object]]" = []


def adopt(pid: int, ours: _socket.socket, theirs: _socket.socket) -> bytes:
    """Takes the listener from the program's process, and returns the fact to greet the host with."""
    global listener
    theirs.close()
    failure, rights, _, _ = ours.recvmsg(1000, _socket.CMSG_SPACE(4))
    ours.close()
    if not rights:
        return b"unwatched=" + failure
    listener = int.from_bytes(rights[0][2][:4], "little")
    loop.readers[listener] = on_first_event
    loop.call_later(IDLE, load)
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError:
        return b"unwatched=no process may read its child's memory, as when kernel.yama.ptrace_scope is above 1"
    return b"connections=1" if SETTING == "connect" else b"watched=1"


def is_watched(path: bytes) -> bool:
    return (path + b"/").startswith(ROOTS)


def on_first_event() -> None:
    poll = select.poll()
    poll.register(listener)
    events = sum(event for _, event in poll.poll(0))
    if events & select.POLLIN:
        load()
    elif events & select.POLLHUP:
        del loop.readers[listener]  # The program has ended.


def load() -> None:
    import gb_burst

    gb_burst.serve()


def start_counting() -> None:
    import gb_open_files

    gb_open_files.count_unnamed()


def begin(fields: "dict[str, str]", then: "Callable[[], object]") -> None:
    """Starts a run, and calls then when the program may go ahead. A sandbox may have many runs, one after another."""
    global confinement, count_unnamed, is_pause, runs
    confinement, count_unnamed = fields["confinement"], "unnamed" in fields
    is_pause = fields.get("turn") == "pause"
    if count_unnamed:
        loop.call_later(IDLE, start_counting)
    runs += 1
    loop.timers.pop(load, None)
    if "gb_writes" in boot.modules:
        import gb_writes

        if gb_writes.begin():
            when_announced.append(then)
            return
    then()


def end() -> None:
    """Ends a run. Call it before the frame that tells the host so."""
    global confinement, count_unnamed
    confinement, count_unnamed = None, False
    if "gb_writes" in boot.modules:
        import gb_writes

        gb_writes.send_news()
