"""Signals the program for the host, and kills it."""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import os

import gb_channel as channel
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_supervisor import Supervisor

# How many seconds a program has for its last words. The host waits a second in all.
PATIENCE = 0.4
MAX_STACK_BYTES = 1 << 18
WANTS_STACK = 2


def send_to_group(pid: int, number: int) -> None:
    try:
        group = os.getpgid(pid)
        if group != os.getpgrp():
            os.killpg(group, number)
        elif number in (_signal.SIGKILL, _signal.SIGSTOP, _signal.SIGCHLD):
            os.kill(pid, number)  # We are in the group too, and cannot ignore these.
        else:
            handler = _signal.signal(number, _signal.SIG_IGN)
            try:
                os.killpg(group, number)
            finally:
                _signal.signal(number, handler or _signal.SIG_DFL)
    except (OSError, ValueError):
        pass  # The program has just ended, or this system has no such signal.


def kill(supervisor: "Supervisor", wishes: int) -> None:
    """Kills the program. If the host has any wishes, Python first flushes its output and writes its stack."""
    reports = supervisor.descriptors[channel.REPORTS]
    while supervisor.read_reports():
        pass
    # A process that has closed this pipe has become another program, which has nothing to tell us.
    if not wishes or reports not in loop.readers:
        os.kill(supervisor.pid, _signal.SIGKILL)
        return

    stack = bytearray()

    def collect() -> bool:
        data = loop.read(reports)
        stack.extend(data)
        del stack[:-MAX_STACK_BYTES]  # The main thread comes last.
        return bool(data)

    def send_stack() -> None:
        while collect():
            pass
        if wishes & WANTS_STACK:
            channel.send(b"t", bytes(stack))
        if supervisor.code == -channel.LAST_WORDS:
            supervisor.code = -_signal.SIGKILL

    loop.readers[reports] = collect
    supervisor.at_end.append(send_stack)
    os.kill(supervisor.pid, channel.LAST_WORDS)
    loop.call_later(PATIENCE, lambda: os.kill(supervisor.pid, _signal.SIGKILL))
