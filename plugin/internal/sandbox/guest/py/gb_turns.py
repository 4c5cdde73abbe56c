"""The supervisor's part in an interpreter that lasts: begins, interrupts and ends each turn."""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.

import gb_boot as boot
import gb_channel as channel
import gb_loop as loop
import gb_network
import gb_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_supervisor import Supervisor

INTERRUPTS = 4
# How many seconds a cell has to end after an interrupt.
GRACE = 2


class Turns:
    def __init__(self, supervisor: "Supervisor") -> None:
        self.supervisor = supervisor
        # "cell" or "pause", and None between turns.
        self.kind: str | None = None
        self.interrupted_with = 0
        # Until the cell has started, an interrupt would be lost, or would end an interpreter that is still starting.
        self.started = False
        supervisor.reports.update({b"s": self.on_started, b"d": self.on_done})
        loop.frames.update({b"R": self.on_request, b"K": self.on_kill})

    def on_request(self, stream: int, payload: bytes) -> None:
        fields = channel.Request(payload).fields
        self.kind, self.interrupted_with, self.started = fields["turn"], 0, False
        if self.kind == "cell":
            self.supervisor.request = payload
        if "network" in fields:
            gb_network.begin(self.supervisor, fields)
        self.supervisor.begin(fields, self.supervisor.hand_over)

    def on_kill(self, wishes: int, payload: bytes) -> None:
        if self.kind is None:
            return  # The turn has ended by itself meanwhile.
        if not wishes & INTERRUPTS:
            self.supervisor.on_kill(wishes, payload)
        elif self.kind == "pause":
            self.end(0, [])
        else:
            self.interrupted_with = wishes
            self.interrupt_if_due()
            loop.call_later(GRACE, self.give_up)

    def on_started(self, payload: bytes) -> None:
        self.started = True
        self.interrupt_if_due()

    def interrupt_if_due(self) -> None:
        if self.started and self.interrupted_with:
            self.supervisor.on_signal(_signal.SIGINT, b"")

    def give_up(self) -> None:
        self.supervisor.on_kill(self.interrupted_with & ~INTERRUPTS, b"")

    def on_done(self, payload: bytes) -> None:
        if self.kind != "cell" or self.supervisor.code is not None:
            return
        code, cpu, memory, conflict = payload.split(b" ", 3)
        self.supervisor.cpu_before = (self.supervisor.cpu_before or 0) + int(cpu)
        fields = [b"cpu=" + cpu, b"memory=" + memory, b"conflict=" + conflict.replace(b"\0", b"")]
        self.end(int(code), fields + [b"interrupted=1"] * bool(self.interrupted_with))

    def end(self, code: int, fields: "list[bytes]") -> None:
        self.kind, self.supervisor.request = None, b""
        loop.timers.pop(self.give_up, None)
        if "gb_watch" in boot.modules:
            import gb_watch

            gb_watch.end()
        for fd in self.supervisor.outputs:
            # This empties the largest pipe, and still returns while a thread prints without end.
            for _ in range(16):
                if not self.supervisor.forward(fd):
                    break
        gb_report.send(code, [*fields, b"alive=1"])
        gb_report.remove_figures()
