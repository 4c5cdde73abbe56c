"""Carries a program's connections over the channel, each with a window so that a slow one stalls no other."""

import _socket

import gb_channel as channel
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_CONNECTIONS = 128
WINDOW = 128 << 10


class End:
    """A socket whose other side is reached by frames: the host, or another End."""

    def __init__(self, sock: _socket.socket) -> None:
        sock.setblocking(False)
        sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.sock, self.fd, self.stream = sock, sock.fileno(), next(stream_numbers)
        # emit sends a frame to the other side, and on_data is given what is read from the socket.
        self.emit: Callable[[bytes, bytes], None] = lambda kind, payload: None
        self.on_data: Callable[[bytes], None] = self.pass_on
        self.connected = False
        self.queue: list[memoryview] = []
        self.credit = WINDOW
        self.reading = self.writing = self.open = True
        # The other side has sent F, or C. Each takes effect when the queue is empty.
        self.finishing = self.closing = False
        ends[self.stream] = self
        self.update_loop()
        update_listeners()

    def connect_to_host(self, opening: bytes = b"") -> None:
        self.emit = lambda kind, payload: channel.send(kind, payload, self.stream)
        self.connected = True
        self.emit(b"O", opening)

    def connect_to(self, other: "End") -> None:
        self.emit, other.emit = other.receive, self.receive
        self.connected = other.connected = True

    def update_loop(self) -> None:
        if not self.open:
            return
        loop.readers.pop(self.fd, None)
        loop.writers.pop(self.fd, None)
        if self.reading and self.credit > 0:
            loop.readers[self.fd] = self.read
        if self.queue:
            loop.writers[self.fd] = self.flush

    def read(self) -> None:
        try:
            data = self.sock.recv(min(self.credit, 1 << 16))
        except BlockingIOError:
            return
        except OSError:
            self.close()
            return
        if data:
            self.on_data(data)
        elif not self.connected:
            self.close()
        else:
            self.reading = False
            self.emit(b"F", b"")
            self.flush()

    def pass_on(self, data: bytes) -> None:
        self.credit -= len(data)
        self.emit(b"D", data)
        self.update_loop()

    def receive(self, kind: bytes, payload: bytes) -> None:
        if not self.open:
            return
        if kind == b"W":
            self.credit += int(payload)
            self.update_loop()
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
            self.update_loop()
            return
        except OSError:
            self.closing = True
        if self.closing or not (self.reading or self.writing):
            self.close()
        self.update_loop()

    def close(self) -> None:
        if self.open:
            self.open = False
            del ends[self.stream]
            loop.readers.pop(self.fd, None)
            loop.writers.pop(self.fd, None)
            self.sock.close()
            self.emit(b"C", b"")
            update_listeners()


ends: "dict[int, End]" = {}
stream_numbers = iter(range(1, 1 << 32))
# By descriptor: what accepts a connection.
listeners: "dict[int, Callable[[], None]]" = {}


def update_listeners() -> None:
    """Leaves new connections waiting while there are too many."""
    for fd, accept in listeners.items():
        if len(ends) < MAX_CONNECTIONS:
            loop.readers[fd] = accept
        else:
            loop.readers.pop(fd, None)


def listen(listener: _socket.socket, serve: "Callable[[End], None]") -> None:
    """Calls serve with each connection to a listening socket."""

    def accept() -> None:
        try:
            fd, _ = listener._accept()  # type: ignore[attr-defined]
        except OSError:
            return  # The client has given up.
        serve(End(_socket.socket(fileno=fd)))

    listener.setblocking(False)
    listeners[listener.fileno()] = accept
    update_listeners()


def deliver(kind: bytes) -> "Callable[[int, bytes], None]":
    def on_frame(stream: int, payload: bytes) -> None:
        if end := ends.get(stream):
            end.receive(kind, payload)

    return on_frame


loop.frames.update({kind: deliver(kind) for kind in (b"D", b"W", b"F", b"C")})
