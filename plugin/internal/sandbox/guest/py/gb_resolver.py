"""Passes the programs' DNS queries to the host, which reads and answers them."""

import _socket

import gb_loop as loop
import gb_relay as relay

MAX_QUERY = 4096


def serve(resolver: _socket.socket) -> None:
    def on_query() -> None:
        try:
            query, client = resolver.recvfrom(MAX_QUERY)
        except OSError:
            return
        if not relay.is_full():  # Otherwise the client will ask again.
            relay.ask(b"query " + query, lambda end, reply: answer(end, reply, client))

    def answer(end: relay.End, reply: "bytes | None", client: "tuple[str, int]") -> None:
        end.close()
        if reply is None:
            return
        places, _, message = reply.partition(b"\n")
        if places:
            import gb_direct

            address, *ports = places.decode().split()
            gb_direct.hold(address, ports)
        try:
            resolver.sendto(message, client)
        except OSError:
            pass

    resolver.setblocking(False)
    loop.readers[resolver.fileno()] = on_query
