"""The supervisor for an interpreter that cannot fork: unconfined runs on Windows.

It has no spare process and no proxy, and leaves descendants to the backend.
"""

import os
import subprocess
import threading

import gb_channel as channel
import gb_launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

sending = threading.Lock()


def forward(pipe: "IO[bytes]", kind: bytes) -> None:
    while data := os.read(pipe.fileno(), 1 << 16):
        with sending:
            channel.send(kind, data)


def watch(child: "subprocess.Popen[bytes]") -> None:
    pumps = [
        threading.Thread(target=forward, args=pair, daemon=True) for pair in ((child.stdout, b"1"), (child.stderr, b"2"))
    ]
    for pump in pumps:
        pump.start()
    code = child.wait()
    for pump in pumps:
        # A descendant may hold the pipe open, so wait only while there is output to send.
        pump.join(0.5)
        while pump.is_alive() and sending.locked():
            pump.join(0.5)
    sending.acquire()
    channel.report(code)


def supervise() -> None:
    child = None
    try:
        while True:
            for kind, _, payload in channel.receive():
                if kind == b"H":
                    channel.greet(payload, [])
                elif kind == b"R":
                    argv, env = gb_launch.command(payload)
                    pipe = subprocess.PIPE
                    child = subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
                    threading.Thread(target=watch, args=(child,), daemon=True).start()
                    assert child.stdin
                    with child.stdin:
                        child.stdin.write(os.fsencode(channel.private) + b"\0" + payload)
                elif kind == b"K" and child:
                    child.kill()
    finally:
        if child:
            child.kill()
        channel.clean_up()
        os._exit(0)
