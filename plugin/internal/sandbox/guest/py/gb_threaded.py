"""The supervisor for an interpreter that cannot fork: unconfined runs on Windows.

It has no spare process, proxy, terminal or account of usage, and leaves descendants to the backend.
"""

import os
import queue
import subprocess
import threading

import gb_boot as boot
import gb_channel as channel
import gb_environment as environment
import gb_hello
import gb_relaunch
import gb_report
import gb_venv

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

sending = threading.Lock()
# Input on its way to the program. An empty piece ends it.
pieces: "queue.SimpleQueue[bytes]" = queue.SimpleQueue()


def send(kind: bytes, payload: bytes = b"", stream: int = 0) -> None:
    with sending:
        channel.send(kind, payload, stream)


def forward(pipe: "IO[bytes]", kind: bytes) -> None:
    while data := os.read(pipe.fileno(), 1 << 16):
        send(kind, data)


def feed(pipe: "IO[bytes]", request: bytes) -> None:
    try:
        with pipe:
            channel.send(b"R", request, fd=pipe.fileno())
            while data := pieces.get():
                pipe.write(data)
                pipe.flush()
                send(b"i", stream=len(data))
    except OSError:
        pass  # The program has closed its input.


def watch(child: "subprocess.Popen[bytes]") -> None:
    outputs = ((child.stdout, b"1"), (child.stderr, b"2"))
    pumps = [threading.Thread(target=forward, args=output, daemon=True) for output in outputs]
    for pump in pumps:
        pump.start()
    code = child.wait()
    for pump in pumps:
        # A descendant may hold the pipe open, so wait only while there is output to send.
        pump.join(0.5)
        while pump.is_alive() and sending.locked():
            pump.join(0.5)
    sending.acquire()
    if facts := channel.read_file(os.path.join(channel.private, "f.report"), 1 << 16):
        channel.send(b"f", facts)
    gb_report.send(code, [])


def launch(request: bytes) -> "subprocess.Popen[bytes]":
    fields = channel.Request(request).fields
    env = {**os.environ, **boot.settings, "GLOVEBOX_THREADED": "1"}
    environment.apply(env)
    python = gb_venv.activate(fields.get("environment", ""), env, lambda note: send(b"n", os.fsencode(note)))
    if "ca" in fields:
        import gb_trust

        gb_trust.trust(fields["ca"].encode(), env)
    if "size" in fields:
        send(b"n", b"the program has no terminal: this system cannot open one")
    if "input" not in fields:
        pieces.put(b"")
    pipe = subprocess.PIPE
    argv = gb_relaunch.command(python, "run")
    child = subprocess.Popen(argv, env=env, cwd=fields["workdir"], stdin=pipe, stdout=pipe, stderr=pipe)
    threading.Thread(target=feed, args=(child.stdin, request), daemon=True).start()
    threading.Thread(target=watch, args=(child,), daemon=True).start()
    return child


def start() -> None:
    """Serves the host until it hangs up, and exits."""
    child, received = None, bytearray()
    try:
        while True:
            for kind, _, payload in channel.receive(received):
                if kind == b"H":
                    gb_hello.answer(payload, [])
                elif kind == b"R":
                    child = launch(payload)
                elif kind == b"I":
                    pieces.put(payload)
                elif kind in (b"K", b"S") and child:  # Windows has no gentler signal for another process.
                    child.kill()
    except (EOFError, ConnectionError):
        pass  # The host has gone.
    finally:
        if child:
            child.kill()
        gb_report.clean_up()
    os._exit(0)
