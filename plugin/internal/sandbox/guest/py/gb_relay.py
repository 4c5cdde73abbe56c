"""Carries connections to the proxy port over the channel, for the host's gate to judge.

A request for a port on which the program itself listens is served here, so that
a client and a server in one sandbox find each other although a proxy is set.
"""

import _socket

import gb_channel as channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_CONNECTIONS = 128
WINDOW = 128 << 10
LOCAL = {
    b"localhost": ("127.0.0.1", "::1"),
    b"127.0.0.1": ("127.0.0.1",),
    b"0.0.0.0": ("127.0.0.1",),
    b"[::1]": ("::1",),
    _socket.gethostname().encode(): ("127.0.0.1",),
}


class End:
    """A socket whose other side is reached by frames: the host, or another End."""

    def __init__(self, sock: _socket.socket) -> None:
        sock.setblocking(False)
        sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.sock, self.fd = sock, sock.fileno()
        self.emit: Callable[[bytes, bytes], None] = lambda kind, payload: None
        self.head: bytes | None = None  # The request so far, until it is routed.
        self.extra_header = b""
        self.queue: list[memoryview] = []
        self.credit = WINDOW
        self.reading = self.writing = self.open = True
        self.finishing = self.closing = False

    def read(self) -> bytes:
        try:
            data = self.sock.recv(min(self.credit, 1 << 16))
        except OSError:
            self.close()
            return b""
        if not data:
            self.reading = False
            self.emit(b"F", b"")
            self.flush()
        return data

    def pass_on(self, data: bytes) -> None:
        if self.extra_header:
            data, self.extra_header = data.replace(b"\r\n", self.extra_header, 1), b""
        self.credit -= len(data)
        self.emit(b"D", data)

    def receive(self, kind: bytes, payload: bytes) -> None:
        if kind == b"W":
            self.credit += int(payload)
            return
        if kind == b"D":
            self.queue.append(memoryview(payload))
        self.finishing |= kind == b"F"
        self.closing |= kind == b"C"
        self.flush()

    def flush(self) -> None:
        try:
            while self.queue:
                sent = self.sock.send(self.queue[0])
                self.queue[0] = self.queue[0][sent:]
                if not self.queue[0]:
                    del self.queue[0]
                self.emit(b"W", b"%d" % sent)
            if self.finishing and self.writing:
                self.writing = False
                self.sock.shutdown(_socket.SHUT_WR)
        except BlockingIOError:
            return
        except OSError:
            self.closing = True
        if self.closing or not (self.reading or self.writing):
            self.close()

    def close(self) -> None:
        if self.open:
            self.open = False
            self.sock.close()
            self.emit(b"C", b"")


def connect_inside(authority: bytes) -> "_socket.socket | None":
    host, _, port = (authority if authority.rpartition(b":")[2].isdigit() else authority + b":80").rpartition(b":")
    for address in LOCAL.get(host.lower(), ()):
        try:
            sock = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
            sock.settimeout(1)
            sock.connect((address, int(port)))
        except (OSError, OverflowError, ValueError):
            continue
        channel.send(b"L", port)
        return sock
    return None


class Relay:
    def __init__(self, listener: int) -> None:
        self.listener = _socket.socket(fileno=listener)
        self.ends: dict[int, End] = {}
        self.count = 0

    def add(self, sock: _socket.socket) -> End:
        self.count += 1
        end = self.ends[self.count] = End(sock)
        return end

    def waiting(self) -> "tuple[list[int], list[int]]":
        """Returns the descriptors to select for reading, and for writing."""
        self.ends = {stream: end for stream, end in self.ends.items() if end.open}
        readers = [end.fd for end in self.ends.values() if end.reading and end.credit > 0]
        if len(self.ends) < MAX_CONNECTIONS:
            readers.append(self.listener.fileno())
        return readers, [end.fd for end in self.ends.values() if end.queue]

    def readable(self, fd: int) -> None:
        if fd == self.listener.fileno():
            self.add(_socket.socket(fileno=self.listener._accept()[0])).head = b""  # type: ignore[attr-defined]
            return
        stream, end = next(((s, e) for s, e in self.ends.items() if e.open and e.fd == fd), (0, None))
        if end is None:
            return
        data = end.read()
        if end.head is None:
            if data:
                end.pass_on(data)
        elif not data:
            end.close()
        elif b"\r\n\r\n" in (head := end.head + data) or len(head) > WINDOW // 4:
            end.head = None
            self.route(stream, end, head)
        else:
            end.head = head

    def route(self, stream: int, end: End, data: bytes) -> None:
        head, _, body = data.partition(b"\r\n\r\n")
        line, *headers = head.split(b"\r\n")
        method, _, rest = line.partition(b" ")
        target, _, version = rest.rpartition(b" ")
        authority, _, path = target.removeprefix(b"http://").partition(b"/")
        if not (sock := connect_inside(authority)):
            end.emit = lambda kind, payload: channel.send(kind, payload, stream)
            end.emit(b"O", b"")
            end.pass_on(data)
            return
        server = self.add(sock)
        end.emit, server.emit = server.receive, end.receive
        if method == b"CONNECT":
            server.pass_on(b"HTTP/1.1 200 OK\r\n\r\n")
            end.pass_on(body)
            return
        # The client's next request on this connection could be for another host.
        server.extra_header = b"\r\nConnection: close\r\n"
        kept = [h for h in headers if not h.lower().startswith((b"connection:", b"proxy-"))]
        end.pass_on(b"\r\n".join([b"%b /%b %b" % (method, path, version), *kept, b"Connection: close", b"", body]))

    def flush(self, writable: "list[int]") -> None:
        for end in self.ends.values():
            if end.open and end.fd in writable:
                end.flush()

    def receive(self, kind: bytes, stream: int, payload: bytes) -> None:
        if (end := self.ends.get(stream)) and end.open:
            end.receive(kind, payload)
