"""Listens at the addresses that a program connects to without a proxy, and relays what comes to the host.

A listener takes a port from the program's own servers. So where each connect is stopped (gb_connect), one is open only
from then until the connection has been accepted. Elsewhere it is held from the first moment that it could be needed.
"""

import _socket
import errno

import gb_channel as channel
import gb_loop as loop
import gb_relay as relay

TYPE_CHECKING = False
if TYPE_CHECKING:
    Place = tuple[str, int]

LOCALHOST = ("127.0.0.1", "::1")
# The resolver gives each name an address of its own that starts like this.
NAMED = "127.128."
MAX_HELD = 1024
BACKLOG = 1024
# After this many seconds we take it that a connect has failed, or that its process has died.
PATIENCE = 30
SO_BINDTODEVICE = 25

held: "dict[Place, _socket.socket]" = {}
released: "set[Place]" = set()
# The places on localhost where the kernel lets a server of the program's listen beside us.
shareable: "set[Place]" = set()
# A brief listener, and the host's connections that wait for the program's to arrive there.
expected: "dict[Place, tuple[_socket.socket, list[relay.End]]]" = {}


def new_socket(address: str) -> _socket.socket:
    sock = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
    sock.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    return sock


def opening(place: "Place") -> bytes:
    return b"connect %b %d" % (place[0].encode(), place[1])


def is_in_use(place: "Place") -> bool:
    try:
        probe = new_socket(place[0])
        try:
            probe.bind(place)
        finally:
            probe.close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


def program_listens(address: str, port: int) -> bool:
    """A server on either of localhost's addresses counts for both, so that the host's is never taken for it."""
    addresses = LOCALHOST if address in LOCALHOST else (address,)
    return any((each, port) not in expected and is_in_use((each, port)) for each in addresses)


def expect(place: "Place", end: relay.End) -> None:
    """Gives end the next connection to place. Raises OSError if we cannot listen there."""
    if place not in expected:
        listener = new_socket(place[0])
        try:
            listener.bind(place)
            listener.listen(BACKLOG)
        except OSError:
            listener.close()
            raise
        listener.setblocking(False)
        expected[place] = (listener, [])
        await_arrivals(place)
    expected[place][1].append(end)


def await_arrivals(place: "Place") -> None:
    listener, ends = expected[place]

    def accept() -> None:
        while ends and (sock := relay.accept(listener)):
            ends.pop(0).attach(sock)
        if ends:
            loop.call_later(PATIENCE, stop)
        else:
            stop()

    def stop() -> None:
        del expected[place], loop.readers[listener.fileno()]
        loop.timers.pop(stop, None)
        listener.close()
        for end in ends:
            end.close()

    loop.readers[listener.fileno()] = accept
    loop.call_later(PATIENCE, stop)


def accept_arrivals() -> None:
    """Closes the brief listeners whose connections have come, before the program asks for one of their ports."""
    for listener, _ in list(expected.values()):
        loop.readers[listener.fileno()]()


def hold(address: str, ports: "list[str]") -> None:
    """Listens on each of the ports that is free, until the program wants it."""
    for place in [(address, int(port)) for port in ports]:
        if place in held or len(held) == MAX_HELD:
            continue
        listener = new_socket(address)
        try:
            # gVisor then lets a server that sets SO_REUSEADDR have the port too, although connections come to us.
            listener.setsockopt(_socket.SOL_SOCKET, SO_BINDTODEVICE, b"lo")
        except OSError:
            pass
        try:
            listener.bind(place)
            listener.listen(BACKLOG)
        except OSError:
            listener.close()
            continue
        held[place] = listener
        if address in LOCALHOST and not is_in_use(place):
            shareable.add(place)
        relay.listen(listener, on_held_connection)


def on_held_connection(client: relay.End) -> None:
    place = client.sock.getsockname()
    if not is_shared(place):
        client.connect_to_host(opening(place), direct=True)
        return
    clients = [client]
    while sock := relay.accept(held[place]):
        clients.append(relay.End(sock))
    release(place)
    for each in clients:
        if server := connect_inside(place[1]):
            each.connect_to(relay.End(server))
        else:
            each.close()


def is_shared(place: "Place") -> bool:
    """Reports whether the program has started a server on a localhost port that we hold."""
    return place in shareable and (is_in_use(place) or is_in_use(("0.0.0.0", place[1])))


def release(place: "Place") -> None:
    released.add(place)
    relay.stop_listening(held.pop(place))


def connect_inside(port: int, addresses: "tuple[str, ...]" = LOCALHOST) -> "_socket.socket | None":
    """Connects to a server of the program's own, if it has one on this port."""
    for address in addresses:
        place = (address, port)
        if place in held and is_shared(place):
            release(place)
        if place in held or place in expected:
            continue
        try:
            sock = new_socket(address)
            sock.settimeout(1)
            sock.connect(place)
        except (OSError, OverflowError):
            continue
        # A port that nobody listens on can be the one that the kernel picks for the client.
        if sock.getsockname() != sock.getpeername():
            channel.send(b"L", b"%d" % port)
            return sock
    return None


def on_report(report: bytes) -> None:
    """Hears from gb_sockets what a Python program is about to do."""
    action, address, port = report.decode().split()
    if action == "bind":
        for place in [place for place in held if place[1] == int(port)]:
            release(place)
    elif action == "return":
        for address, _ in [place for place in released if place[1] == int(port)]:
            hold(address, [port])
    elif action == "own":
        channel.send(b"L", port.encode())
    else:
        report_unroutable((address, int(port)))


def report_unroutable(place: "Place") -> None:
    if not relay.is_full():
        relay.ask(b"unroutable %b %d" % (place[0].encode(), place[1]), lambda end, _: end.close())
