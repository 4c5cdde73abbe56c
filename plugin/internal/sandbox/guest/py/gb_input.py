"""Feeds the program the host's input, through a pipe or a terminal."""

import os

import gb_boot as boot
import gb_channel as channel
import gb_loop as loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_supervisor import Supervisor

CONTROL_D = b"\x04"


class Feed:
    """Writes input as the program takes it. The host sends only a window ahead of what has been taken."""

    def __init__(self, fd: int, is_terminal: bool) -> None:
        self.fd, self.is_terminal = fd, is_terminal
        self.queue = bytearray()
        self.ended = False
        self.at_line_start = True
        os.set_blocking(fd, False)
        loop.frames[b"I"] = self.on_input

    def on_input(self, stream: int, data: bytes) -> None:
        if data:
            self.queue += data
            self.at_line_start = data.endswith((b"\n", b"\r"))
        elif self.is_terminal:
            # A terminal's input ends with a key. In the middle of a line, the first press only sends that line.
            self.queue += CONTROL_D * (1 if self.at_line_start else 2)
        self.ended = not data
        loop.writers[self.fd] = self.write

    def write(self) -> None:
        try:
            taken = os.write(self.fd, self.queue)
        except BlockingIOError:
            return
        except OSError:
            # The program has closed its input. Since no more is taken, the host stops reading its own.
            del loop.writers[self.fd], loop.frames[b"I"]
            return
        del self.queue[:taken]
        if not self.ended:
            channel.send(b"i", stream=taken)
        if not self.queue:
            del loop.writers[self.fd]
            if self.ended and not self.is_terminal:
                os.close(self.fd)


def open_terminal(supervisor: "Supervisor", size: int) -> str:
    """Returns the name of a new terminal, whose output is sent as stdout."""
    import fcntl
    import struct
    import termios

    if offered := boot.settings.get("GLOVEBOX_GUEST_TERMINAL"):  # This sandbox may not open one of its own.
        number, name = offered.split()
        master, slave = int(number), os.open(name, os.O_RDWR | os.O_NOCTTY)
    else:
        master, slave = os.openpty()
        name = os.ttyname(slave)

    def resize(size: int, payload: bytes = b"") -> None:
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", size >> 16, size & 0xFFFF, 0, 0))

    resize(size)
    loop.frames[b"Z"] = resize
    Feed(master, is_terminal=True)
    supervisor.carry(master, b"1")
    # Until the program has opened its end, ours keeps the terminal from hanging up.
    supervisor.at_end.append(lambda: os.close(slave))
    return name


def connect(supervisor: "Supervisor", fields: "dict[str, str]") -> bytes:
    """Returns the fields to put before the request, by which the program's process finds its terminal."""
    if "size" in fields:
        try:
            return os.fsencode(f"terminal={open_terminal(supervisor, int(fields['size']))}\0")
        except OSError as error:
            channel.send(b"n", os.fsencode(f"the program has no terminal: this sandbox cannot open one ({error})"))
    Feed(supervisor.descriptors[0], is_terminal=False)
    return b""
