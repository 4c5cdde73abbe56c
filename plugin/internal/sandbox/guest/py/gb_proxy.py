"""Serves the proxy port, whose connections go to the host for its gate to judge.

A request for a port on which the program itself listens is served here, so that
a client and a server in one sandbox find each other although a proxy is set.
"""

import _socket

import gb_relay as relay

MAX_HEAD = 32 << 10
LOCAL = {
    b"localhost": ("127.0.0.1", "::1"),
    b"127.0.0.1": ("127.0.0.1",),
    b"0.0.0.0": ("127.0.0.1",),
    b"[::1]": ("::1",),
    _socket.gethostname().encode(): ("127.0.0.1",),
}


def connect_inside(authority: bytes) -> "_socket.socket | None":
    host, _, port = (authority if authority.rpartition(b":")[2].isdigit() else authority + b":80").rpartition(b":")
    addresses = LOCAL.get(host.lower())
    if not addresses or len(port) > len(b"65535"):
        return None
    import gb_direct

    return gb_direct.connect_inside(int(port), addresses)


def close_after_answer(server: relay.End) -> None:
    """Marks the server's answer as its last, since the client's next request could be for another host."""

    def on_answer(data: bytes) -> None:
        server.on_data = server.pass_on
        if not data.startswith(b"HTTP/1.1 101"):
            data = data.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
        server.pass_on(data)

    server.on_data = on_answer


def route(client: relay.End, data: bytes) -> None:
    head, _, body = data.partition(b"\r\n\r\n")
    line, *headers = head.split(b"\r\n")
    method, _, rest = line.partition(b" ")
    target, _, version = rest.rpartition(b" ")
    authority, _, path = target.removeprefix(b"http://").partition(b"/")
    if not (sock := connect_inside(authority)):
        client.connect_to_host()
        client.pass_on(data)
        return
    server = relay.End(sock)
    client.connect_to(server)
    if method == b"CONNECT":
        server.pass_on(b"HTTP/1.1 200 OK\r\n\r\n")
        client.pass_on(body)
        return
    kept = [header for header in headers if not header.lower().startswith((b"connection:", b"proxy-"))]
    if any(header.lower().startswith(b"upgrade:") for header in kept):
        kept.append(b"Connection: Upgrade")
    else:
        kept.append(b"Connection: close")
    close_after_answer(server)
    client.pass_on(b"\r\n".join([b"%b /%b %b" % (method, path, version), *kept, b"", body]))


def await_head(client: relay.End) -> None:
    head = bytearray()

    def on_data(data: bytes) -> None:
        head.extend(data)
        if b"\r\n\r\n" in head or len(head) > MAX_HEAD:
            client.on_data = client.pass_on
            route(client, bytes(head))

    client.on_data = on_data


def serve(listener: int) -> None:
    relay.listen(_socket.socket(fileno=listener), await_head)
