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

listener = -1
runs = 0
# What refuses the present run's writes: "mounts", "rules" or "nothing". It is None outside a run.
confinement: "str | None" = None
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
        return b"unwatched=a process may not read its child's memory here; is kernel.yama.ptrace_scope above 1?"
    return b"watched=1"


def on_first_event() -> None:
    poll = select.poll()
    poll.register(listener)
    events = sum(event for _, event in poll.poll(0))
    if events & select.POLLIN:
        load()
    elif events & select.POLLHUP:
        del loop.readers[listener]  # The program has ended.


def load() -> None:
    import gb_writes

    gb_writes.serve()


def begin(confined_by: str, then: "Callable[[], object]") -> None:
    """Starts a run, and calls then when the program may go ahead. A sandbox may have many runs, one after another."""
    global confinement, runs
    confinement = confined_by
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
    global confinement
    confinement = None
    if "gb_writes" in boot.modules:
        import gb_writes

        gb_writes.send_news()
