"""Frames, which doc.go specifies, and the little else that the supervisor and the program's process share."""

import os
import sys

import gb_boot as boot

HEADER = 17

# The descriptors that the program's process is born with, far above those that a program will open.
NO_INPUT, REQUESTS, REPORTS = 253, 254, 255

# The signal on which a Python program writes its stack and dies. Programs have no use for SIGRTMAX or SIGVTALRM.
LAST_WORDS = 64 if sys.platform == "linux" else 26

# A folder for the files that a program needs from us, and the figures that it leaves. It is made on first use.
private = boot.settings.setdefault(
    "GLOVEBOX_GUEST_PRIVATE",
    os.path.join(os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp", ".glovebox-" + os.urandom(8).hex()),
)


def send(kind: bytes, payload: bytes = b"", stream: int = 0, fd: int = 1) -> None:
    """Writes a frame, by default from the supervisor to the host."""
    data = memoryview(b"%b%08x%08x%b" % (kind, stream, len(payload), payload))
    while data:
        data = data[os.write(fd, data) :]


def take_frames(received: bytearray) -> "list[tuple[bytes, int, bytes]]":
    """Removes the whole frames from received, and returns the kind, stream and payload of each."""
    frames = []
    while len(received) >= HEADER:
        end = HEADER + abs(int(received[9:HEADER], 16))
        if len(received) < end:
            break
        frames.append((bytes(received[:1]), int(received[1:9], 16), bytes(memoryview(received)[HEADER:end])))
        del received[:end]
    return frames


def receive(received: bytearray) -> "list[tuple[bytes, int, bytes]]":
    """Reads from the host once, and returns the frames that this completes."""
    data = os.read(0, 1 << 18)
    if not data:
        raise EOFError
    received += data
    return [(kind, stream, payload.replace(b"\x10\x00", b"\x10")) for kind, stream, payload in take_frames(received)]


class Request:
    """What the host asks to have run."""

    def __init__(self, payload: bytes) -> None:
        head, _, self.source = payload.partition(b"\0\0")
        self.pairs = [field.split("=", 1) for field in os.fsdecode(head).split("\0")]
        self.fields = {key: value for key, value in self.pairs}
        self.args = self.values("arg")

    def values(self, wanted: str) -> "list[str]":
        return [value for key, value in self.pairs if key == wanted]


def read_file(path: str, limit: int = 1 << 20) -> bytes:
    """Returns the start of a file, or nothing if it cannot be read."""
    data = b""
    try:
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(min(limit - len(data), 1 << 16)):
                data += chunk
    except OSError:
        pass
    return data


def keep(name: str, data: bytes) -> str:
    """Puts a file in the private folder, whole or not at all, and returns its path."""
    os.makedirs(private, 0o700, exist_ok=True)
    path = os.path.join(private, name)
    partial = os.path.join(private, os.urandom(8).hex())
    with open(partial, "wb") as file:
        file.write(data)
    os.replace(partial, path)
    return path
