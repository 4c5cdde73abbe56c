"""The supervisor's hold on clients that use no proxy. It is small, so that a run with no network pays little."""

import gb_boot as boot
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_stopped import Call
    from gb_supervisor import Supervisor

# The sandbox's /etc/resolv.conf names this address.
RESOLVER = ("127.0.0.53", 53)
# For how many seconds we go on sending what a program has written, if it ended by itself.
LAST_DELIVERY = 2

# Whether the host takes direct connections. It says so in the request.
offered = False


def begin(supervisor: "Supervisor", fields: "dict[str, str]") -> None:
    global offered
    if not offered:
        offered = True
        offer_resolver()
        loop.frames[b"O"] = on_visitor
        supervisor.at_end.append(lambda: end(supervisor))
    if "hold" in fields:
        import gb_direct

        gb_direct.hold("127.0.0.1", fields["hold"].split()[1:])
        supervisor.reports[b"s"] = gb_direct.on_report


def offer_resolver() -> None:
    import _socket

    def on_first_query() -> None:
        import gb_resolver

        gb_resolver.serve(resolver)

    resolver = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    resolver.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    try:
        resolver.bind(RESOLVER)
    except OSError:
        resolver.close()  # This backend keeps low ports for root, so no name resolves.
        return
    loop.readers[resolver.fileno()] = on_first_query


def takes(call: "Call") -> bool:
    """Hears of a connect or a bind that has been stopped, and reports whether it will answer it."""
    if call.name == "connect" and offered:
        import gb_connect

        gb_connect.consider(call)
        return True
    if "gb_direct" in boot.modules:
        import gb_direct

        gb_direct.accept_arrivals()
    return False


def on_visitor(stream: int, opening: bytes) -> None:
    import gb_visitors

    gb_visitors.on_open(stream, opening)


def end(supervisor: "Supervisor") -> None:
    listeners = set()
    if "gb_direct" in boot.modules:
        import gb_direct

        listeners = {listener.fileno() for listener, _ in gb_direct.expected.values()}
    if "gb_relay" in boot.modules:
        import gb_relay

        gb_relay.deliver_the_rest(listeners, LAST_DELIVERY if (supervisor.code or 0) >= 0 else 0)
