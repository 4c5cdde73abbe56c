"""Tells the guest what a Python program does with TCP sockets, where no filter stops its system calls.

A connection that nothing listens for then becomes a denial, and a port that the guest holds is given up to the program.
"""

import _socket
import errno
import sys
import time

import gb_link as link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LOCALHOST = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}

# The ports that the program has taken from the guest, which gets them back when they are free and wanted.
taken: "set[int]" = set()


class Probe(_socket.socket):
    """A socket of ours, of which the hook takes no notice."""


def is_in_use(address: str, port: int, reuse: int = 0) -> bool:
    probe = Probe(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
    try:
        probe.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, reuse)
        probe.bind((address, port))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    finally:
        probe.close()
    return False


def ask(action: str, port: int, is_done: "Callable[[], bool]") -> None:
    """Has the guest do something, and waits for that, but not for long: the port may be another's."""
    link.report(action, port)
    deadline = time.monotonic() + 1
    while not is_done() and time.monotonic() < deadline:
        link.report(action, port)  # Our probe may have had the port just when the guest tried to take it.
        time.sleep(0.005)


def before_bind(sock: _socket.socket, address: str, port: int) -> None:
    reuse = sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR)
    if is_in_use(address, port, reuse):
        taken.add(port)
        ask("release", port, lambda: not is_in_use(address, port, reuse))


def before_connect(sock: _socket.socket, host: str, port: int) -> None:
    address = LOCALHOST.get(host) or str(_socket.getaddrinfo(host, None, sock.family)[0][4][0])
    address = address.removeprefix("::ffff:")
    if port in taken and address.startswith(("127.", "::1")) and not is_in_use("", port):
        taken.remove(port)
        ask("retake", port, lambda: is_in_use("", port))
    if not is_in_use(address, port) and not (address == "::1" and is_in_use("127.0.0.1", port)):
        link.report("unroutable", port, address)
    elif address in LOCALHOST.values():
        link.report("own", port)


HANDLERS = {"socket.bind": before_bind, "socket.connect": before_connect}


def on_event(event: str, arguments: "tuple[Any, ...]") -> None:
    if event not in HANDLERS:
        return
    sock, place = arguments
    is_tcp = sock.family in (_socket.AF_INET, _socket.AF_INET6) and sock.type == _socket.SOCK_STREAM
    if is_tcp and not isinstance(sock, Probe) and isinstance(place[0], str) and place[1]:
        try:
            HANDLERS[event](sock, place[0], int(place[1]))
        except (OSError, ValueError):
            pass  # The program's own call will say what is wrong.


def watch() -> None:
    sys.addaudithook(on_event)
