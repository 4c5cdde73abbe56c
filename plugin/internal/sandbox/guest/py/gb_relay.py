"""Carries a program's connections over the channel, each with a window so that a slow one stalls no other."""

import _socket
import resource
import sys
import time

import gb_channel as channel
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_CONNECTIONS = 1000
WINDOW = 128 << 10
# For how many seconds a reset waits for the program to take what came before it.
RESET_DELAY = 5
TCP_NOTSENT_LOWAT = 25
LINGER_NOT_AT_ALL = (1).to_bytes(4, sys.byteorder) + bytes(4)


class End:
    """A socket whose other side is reached by frames: the host, or another End. The socket may come later."""

    sock: _socket.socket

    def __init__(self, sock: "_socket.socket | None" = None, stream: int = 0) -> None:
        self.fd, self.stream = -1, stream or next(stream_numbers)
        # emit sends a frame to the other side, and on_data is given what is read from the socket.
        self.emit: Callable[[bytes, bytes], None] = lambda kind, payload: None
        self.on_data: Callable[[bytes], None] = self.pass_on
        # This is called once, with the host's reply to the opening, or with None if it refuses.
        self.on_reply: Callable[[End, bytes | None], object] | None = None
        self.connected = self.direct = False
        self.queue: list[memoryview] = []
        self.credit = WINDOW
        self.reading = self.writing = self.open = True
        # The other side has sent F, or C. Each takes effect when the queue is empty.
        self.finishing = self.closing = self.failed = False
        ends[self.stream] = self
        update_listeners()
        if sock:
            self.attach(sock)

    def attach(self, sock: _socket.socket) -> None:
        sock.setblocking(False)
        sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.sock, self.fd = sock, sock.fileno()
        self.flush()

    def connect_to_host(self, opening: bytes = b"", direct: bool = False, kind: bytes = b"O") -> None:
        self.emit = lambda kind, payload: channel.send(kind, payload, self.stream)
        self.connected, self.direct = True, direct
        self.emit(kind, opening)

    def connect_to(self, other: "End") -> None:
        self.emit, other.emit = other.receive, self.receive
        self.connected = other.connected = True

    def update_loop(self) -> None:
        if not self.open or self.fd < 0:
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
            self.close(cut=True)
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
        if on_reply := self.on_reply:
            self.on_reply = None
            if kind != b"Y":
                self.close()
            on_reply(self, payload if self.open else None)
            return
        self.failed |= kind == b"C" and bool(payload)
        if kind == b"D":
            self.queue.append(memoryview(payload))
        self.finishing |= kind == b"F"
        self.closing |= kind == b"C"
        self.flush()

    def flush(self) -> None:
        if self.fd < 0:
            return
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
            self.close(cut=self.reading)
        if self.failed and self.open:
            self.reset_once_sent()
            return
        if self.closing or not (self.reading or self.writing):
            self.close()
        self.update_loop()

    def reset_once_sent(self) -> None:
        """A reset discards what the kernel has not yet passed to the program, so this waits until there is none."""
        try:
            self.sock.setsockopt(_socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1)
        except OSError:
            self.close()
            return
        loop.readers.pop(self.fd, None)
        loop.writers[self.fd] = self.close
        loop.call_later(RESET_DELAY, self.close)

    def close(self, cut: bool = False) -> None:
        if self.open:
            self.open = False
            del ends[self.stream]
            loop.timers.pop(self.close, None)
            if self.fd >= 0:
                loop.readers.pop(self.fd, None)
                loop.writers.pop(self.fd, None)
                if self.failed:  # The program then gets a reset, which it cannot take for an empty answer.
                    self.sock.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, LINGER_NOT_AT_ALL)
                self.sock.close()
            self.emit(b"C", b"reset" if cut else b"")
            update_listeners()


ends: "dict[int, End]" = {}
stream_numbers = iter(range(1, 1 << 31))
# By descriptor: what accepts a connection.
listeners: "dict[int, Callable[[], None]]" = {}


def is_full() -> bool:
    return len(ends) >= MAX_CONNECTIONS


def ask(opening: bytes, on_reply: "Callable[[End, bytes | None], object]") -> None:
    """Opens a stream that has no socket yet."""
    end = End()
    end.on_reply = on_reply
    end.connect_to_host(opening, direct=True)


def update_listeners() -> None:
    """Leaves new connections waiting while there are too many."""
    for fd, on_connection in listeners.items():
        if is_full():
            loop.readers.pop(fd, None)
        else:
            loop.readers[fd] = on_connection


def accept(listener: _socket.socket) -> "_socket.socket | None":
    try:
        return _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    except OSError:
        return None


def listen(listener: _socket.socket, serve: "Callable[[End], None]") -> None:
    """Calls serve with each connection to a listening socket."""

    def on_connection() -> None:
        if sock := accept(listener):
            serve(End(sock))

    listener.setblocking(False)
    listeners[listener.fileno()] = on_connection
    update_listeners()


def stop_listening(listener: _socket.socket) -> None:
    del listeners[listener.fileno()]
    loop.readers.pop(listener.fileno(), None)
    listener.close()


def deliver_the_rest(more_listeners: "set[int]", seconds: float) -> None:
    """Sends what a program wrote just before it ended, as the kernel would outside, and resets what is left."""

    def descriptors() -> "set[int]":
        return {0, *listeners, *more_listeners, *(end.fd for end in ends.values())}

    def has_more(end: End) -> bool:
        return end.fd >= 0 and (end.reading or end.direct and end.credit < WINDOW)

    deadline = time.monotonic() + seconds
    loop.turn(0, descriptors())
    while any(map(has_more, ends.values())) and (left := deadline - time.monotonic()) > 0:
        loop.turn(left, descriptors())
    for end in [end for end in ends.values() if end.fd >= 0 and end.reading]:
        end.close(cut=True)


def deliver(kind: bytes) -> "Callable[[int, bytes], None]":
    def on_frame(stream: int, payload: bytes) -> None:
        if end := ends.get(stream):
            end.receive(kind, payload)

    return on_frame


loop.frames.update({kind: deliver(kind) for kind in (b"Y", b"D", b"W", b"F", b"C")})
# The program's process has been forked already, so its limit stays as it was.
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(4096, most_files) if most_files > 0 else 4096, most_files))
