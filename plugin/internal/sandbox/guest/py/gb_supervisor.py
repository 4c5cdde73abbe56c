"""The sandbox's first process: hands one program its request, carries its output and ends it."""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import os
import resource
import sys

import gb_boot as boot
import gb_channel as channel
import gb_hello
import gb_loop as loop
import gb_network
import gb_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from collections.abc import Callable

# A program that ends sooner than this many seconds does not pay for having its memory watched.
FIRST_SAMPLE = 0.05


class Supervisor:
    def __init__(self, pid: int, descriptors: "dict[int, int]") -> None:
        self.pid = pid
        # Our ends of the program's descriptors, by the number that each has there.
        self.descriptors = descriptors
        self.outputs: dict[int, bytes] = {}
        self.facts: list[bytes] = []
        self.unanswered_hello: bytes | None = None
        self.request: bytes | None = None
        self.reported = bytearray()
        self.waiting = False
        # Preloading is stuck at a write, which waits for the request.
        self.held = False
        # Given a request's fields, calls its second argument when the program may have the request.
        self.begin: Callable[[dict[str, str], Callable[[], object]], object] = lambda _, then: then()
        # The microseconds of processor time that the program's process had used before it first waited.
        self.cpu_before: int | None = None
        # What has been seen while the program ran, which the kernel's final figures may lack.
        self.least_cpu = self.peak_memory = 0
        self.code: int | None = None
        # By kind: what to call with the payload of a frame from the program's process.
        self.reports: dict[bytes, Callable[[bytes], object]] = {
            b"w": self.on_waiting,
            b"e": lambda _: loop.call_later(0, self.on_early),
            b"n": lambda payload: channel.send(b"n", payload[: 1 << 16]),
            b"f": lambda payload: channel.send(b"f", payload[: 1 << 16]),
        }
        # What to call when every other process is dead, before the last output and the status are sent.
        self.at_end: list[Callable[[], object]] = []

        self.carry(descriptors[1], b"1")
        self.carry(descriptors[2], b"2")
        os.set_blocking(descriptors[channel.REPORTS], False)
        loop.readers[descriptors[channel.REPORTS]] = self.read_reports
        loop.frames.update({b"H": self.on_hello, b"R": self.on_request, b"K": self.on_kill, b"S": self.on_signal})
        loop.frames[b"P"] = self.on_file

    def carry(self, fd: int, kind: bytes) -> None:
        """Sends what can be read from fd to the host, in frames of this kind."""
        os.set_blocking(fd, False)
        self.outputs[fd] = kind
        loop.readers[fd] = lambda: self.forward(fd)

    def forward(self, fd: int) -> bool:
        if data := loop.read(fd):
            channel.send(self.outputs[fd], data)
        return bool(data)

    def read_reports(self) -> bool:
        data = loop.read(self.descriptors[channel.REPORTS])
        self.reported += data
        try:
            for kind, _, payload in channel.take_frames(self.reported):
                if handler := self.reports.get(kind):
                    handler(payload)
        except ValueError:
            self.reported.clear()  # The program wrote to a descriptor that is not its own.
        return bool(data)

    def on_waiting(self, payload: bytes) -> None:
        """The program's process wants the request. It asks again if it has become a new interpreter."""
        cpu, _, preload_failure = payload.partition(b" ")
        if self.cpu_before is None:
            self.cpu_before = int(cpu)
        if preload_failure:
            self.facts.append(b"preload=" + preload_failure)
        self.waiting = True
        if self.unanswered_hello is not None:
            self.on_hello(0, self.unanswered_hello)
        self.hand_over()

    def on_early(self) -> None:
        import gb_early

        del self.reports[b"e"]
        gb_early.restrain(self)

    def on_hold(self) -> None:
        self.held = True
        if self.unanswered_hello is not None:
            self.on_hello(0, self.unanswered_hello)

    def on_hello(self, stream: int, paths: bytes) -> None:
        self.unanswered_hello = paths
        if self.waiting or self.held or not boot.preload:
            self.unanswered_hello = None
            self.reap()
            gb_hello.answer(paths, self.facts)

    def on_file(self, stream: int, payload: bytes) -> None:
        import gb_trial

        gb_trial.put(payload)

    def on_request(self, stream: int, payload: bytes) -> None:
        fields = channel.Request(payload).fields
        if "turn" in fields:
            import gb_turns

            gb_turns.Turns(self).on_request(stream, payload)
            return
        if "trial" in fields:
            import gb_trial

            payload = gb_trial.begin(self, payload)
        self.request = payload
        if "input" in fields:
            import gb_input

            self.request = gb_input.connect(self, fields) + payload
        if "network" in fields:
            gb_network.begin(self, fields)
        self.begin(fields, self.hand_over)
        loop.call_later(FIRST_SAMPLE, self.watch_memory)

    def hand_over(self) -> None:
        if self.waiting and self.request:
            self.waiting = False
            try:
                channel.send(b"R", self.request, fd=self.descriptors[channel.REQUESTS])
            except BrokenPipeError:
                pass  # Its status will say why.

    def watch_memory(self) -> None:
        import gb_memory

        gb_memory.watch(self)

    def on_kill(self, wishes: int, payload: bytes) -> None:
        import gb_signals

        if self.code is None:  # Frames still come while the last of its connections are served.
            gb_signals.kill(self, wishes)

    def on_signal(self, number: int, payload: bytes) -> None:
        import gb_signals

        gb_signals.send_to_group(self.pid, number)

    def reap(self) -> None:
        """Reaps the dead, orphans too, and finishes if the program is among them."""
        while self.code is None and (found := os.waitpid(-1, os.WNOHANG))[0]:
            if found[0] == self.pid:
                self.code = os.waitstatus_to_exitcode(found[1])
                self.finish()

    def kill_all(self) -> None:
        """Returns when every other process of the sandbox is dead."""
        if os.getpid() != 1:
            import gb_reaper

            gb_reaper.kill_descendants(self.pid)
            return
        try:
            while True:
                os.kill(-1, _signal.SIGKILL)
                os.wait()
        except (ChildProcessError, ProcessLookupError):
            pass

    def finish(self) -> None:
        if self.request is None:
            hint = " while it imported the --preload modules; is --memory enough?" if boot.preload else ""
            sys.exit("the interpreter died" + hint)
        self.kill_all()
        for handler in self.at_end:
            handler()
        while self.read_reports():
            pass
        for fd in self.outputs:
            while self.forward(fd):
                pass
        gb_report.warn_of_lost_packages()
        gb_report.send(self.code or 0, self.usage())
        # Engines drop unread output soon after we exit, so we stay until the host hangs up.
        for table in (loop.readers, loop.writers, loop.frames, loop.timers):
            table.clear()
        loop.readers[0] = loop.dispatch_frames

    def usage(self) -> "list[bytes]":
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = max(self.least_cpu, int((used.ru_utime + used.ru_stime) * 1e6) - (self.cpu_before or 0))
        largest_process = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        fields = [b"cpu=%d" % cpu, b"memory=%d" % max(largest_process, self.peak_memory)]
        no_input = os.fstat(self.descriptors[channel.NO_INPUT])
        if no_input.st_atime and not no_input.st_mtime:
            fields.append(b"read=1")
        return fields


def watch_children(supervisor: Supervisor) -> None:
    wake, alarm = os.pipe()
    os.set_blocking(alarm, False)
    _signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    # With a handler, a signal that a program sends to its whole group leaves us alive.
    for number in (_signal.SIGCHLD, _signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, lambda *_: None)

    def on_wake() -> None:
        os.read(wake, 4096)
        supervisor.reap()

    loop.readers[wake] = on_wake
    supervisor.reap()


def offer_proxy(supervisor: Supervisor, listener: int) -> None:
    def on_first_connection() -> None:
        import gb_proxy

        gb_proxy.serve(listener)

    loop.readers[listener] = on_first_connection
    supervisor.facts.append(b"proxy=1")


def watch_writes(supervisor: Supervisor, sockets: "tuple[socket, socket]") -> None:
    import gb_watch

    supervisor.facts.append(gb_watch.adopt(supervisor.pid, *sockets))
    supervisor.begin = gb_watch.begin
    supervisor.at_end.append(gb_watch.end)
    gb_watch.on_hold.append(supervisor.on_hold)


def supervise(
    pid: int, descriptors: "dict[int, int]", listener: "int | None", watch_sockets: "tuple[socket, socket] | None"
) -> None:
    """Serves the host until it hangs up, and exits."""
    supervisor = Supervisor(pid, descriptors)
    try:
        if os.getpid() != 1:
            import gb_reaper

            gb_reaper.adopt_orphans()
        if listener is not None:
            offer_proxy(supervisor, listener)
        if watch_sockets:
            watch_writes(supervisor, watch_sockets)
        watch_children(supervisor)
        loop.run()
    except (EOFError, ConnectionError):
        pass  # The host has gone.
    finally:
        supervisor.kill_all()
        gb_report.clean_up()
    os._exit(0)
