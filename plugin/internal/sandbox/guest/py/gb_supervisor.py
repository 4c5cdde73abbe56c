"""The sandbox's first process: starts one program, carries its output and ends it."""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum
import os
import select
import sys

import gb_channel as channel


class Child:
    """The program's process. It reads its request from stdin."""

    def fork(self) -> None:
        stdin, self.request = os.pipe()
        out, stdout = os.pipe()
        err, stderr = os.pipe()
        self.outputs = {out: b"1", err: b"2"}
        self.pid = os.fork()
        if self.pid == 0:
            for number, fd in enumerate((stdin, stdout, stderr)):
                os.dup2(fd, number)
            for fd in (self.request, out, err):
                os.close(fd)
            if sys.platform != "linux":
                os.setpgid(0, 0)
        for fd in (stdin, stdout, stderr):
            os.close(fd)

    def start(self, request: bytes) -> None:
        try:
            with open(self.request, "wb") as pipe:
                pipe.write(os.fsencode(channel.private) + b"\0" + request)
        except BrokenPipeError:
            pass  # Its wait status will say why.

    def forward(self, fd: int) -> None:
        if data := os.read(fd, 1 << 16):
            channel.send(self.outputs[fd], data)
        else:
            del self.outputs[fd]

    def poll(self) -> "int | None":
        """Reaps the dead, orphans too, and returns the program's status if it is one."""
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            if found[0] == self.pid:
                return os.waitstatus_to_exitcode(found[1])
        return None


def kill_all(child: Child) -> None:
    """Returns when every other process of the sandbox is dead."""
    try:
        if os.getpid() != 1:
            __import__("gb_reaper").kill_descendants(child.pid)
            return
        while True:
            os.kill(-1, _signal.SIGKILL)
            os.wait()
    except (ChildProcessError, ProcessLookupError):
        pass


def listen() -> "int | None":
    """Opens the proxy's port and announces it to programs, if there is a loopback."""
    import _socket

    try:
        listener = _socket.socket()
        listener.bind(("127.0.0.1", 0))
        listener.listen(512)
    except OSError:
        return None
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        os.environ[name] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return listener.detach()


def supervise() -> None:
    """Returns in the program's process, and never in the supervisor's."""
    proxy, preload = sys.argv[2] == "proxy", sys.argv[3:]
    facts = []
    if os.environ.pop("GLOVEBOX_SEAL", ""):
        __import__("gb_seal").close_ip_sockets()
    if os.getpid() != 1:
        __import__("gb_reaper").adopt_orphans()
        channel.make_way_for_facts()
    listener = listen() if proxy else None
    if listener is not None:
        facts.append(b"proxy=1")

    child = Child()
    child.fork()
    if child.pid == 0:
        if listener is not None:
            os.close(listener)
        return
    try:
        serve(child, listener, facts, bool(preload))
    except (EOFError, ConnectionError):
        pass  # The host has gone.
    finally:
        kill_all(child)
        channel.clean_up()
    os._exit(0)


def serve(child: Child, listener: "int | None", facts: "list[bytes]", preloading: bool) -> None:
    wake, alarm = os.pipe()
    os.set_blocking(alarm, False)
    _signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    # With a handler, a signal meant for the program's whole group leaves us alive.
    for number in (_signal.SIGCHLD, _signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, lambda *_: None)
    preloaded = __import__("gb_launch").await_preload(child, facts) if preloading else None

    relay = None
    code = None
    writers: list[int]
    while code is None:
        readers, writers = relay.waiting() if relay else ([listener] if listener else [], [])
        readable, writable, _ = select.select([0, wake, *child.outputs, *readers], writers, [])
        for fd in readable:
            if fd in child.outputs:
                child.forward(fd)
            elif fd == wake:
                os.read(wake, 4096)
                code = child.poll()
            elif fd:
                relay = relay or __import__("gb_relay").Relay(listener)
                relay.readable(fd)
        if relay:
            relay.flush(writable)
        if code is not None or 0 not in readable:
            continue
        for kind, stream, payload in channel.receive():
            if kind == b"H":
                if child.poll() is not None:
                    raise EOFError
                channel.greet(payload, facts)
            elif kind == b"R":
                if preloaded is not None or stream:
                    __import__("gb_launch").launch(child, payload, preloaded)
                child.start(payload)
            elif kind == b"K":
                os.kill(child.pid, _signal.SIGKILL)
            elif relay:
                relay.receive(kind, stream, payload)

    kill_all(child)
    while readable := select.select(list(child.outputs), [], [], 0)[0]:
        for fd in readable:
            child.forward(fd)
    channel.report(code)
    # Engines drop unread output soon after we exit, so the host says when.
    while True:
        channel.receive()
