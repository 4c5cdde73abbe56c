"""The guest's end of the protocol, which the Go package's comment specifies."""

import os
import sys

HEADER = 17
MAX_FIGURES = 16
MAX_FIGURE_BYTES = 8 << 20
COUNTERS = "memory.events memory/memory.oom_control pids.events pids/pids.events"

# Where the program's process leaves figures and exception facts for us to send.
private = os.path.join(
    os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp", ".glovebox-" + os.urandom(8).hex()
)
counter_files = os.environ.pop("GLOVEBOX_COUNTERS", "")
received = bytearray()
facts_pipe: "int | None" = None


def send(kind: bytes, payload: bytes = b"", stream: int = 0) -> None:
    data = memoryview(b"%b%08x%08x%b" % (kind, stream, len(payload), payload))
    while data:
        data = data[os.write(1, data) :]


def receive() -> "list[tuple[bytes, int, bytes]]":
    """Reads once and returns the frames that are now whole."""
    data = os.read(0, 1 << 18)
    if not data:
        raise EOFError
    received.extend(data)
    frames = []
    while len(received) >= HEADER:
        end = HEADER + int(received[9:HEADER], 16)
        if len(received) < end:
            break
        payload = bytes(memoryview(received)[HEADER:end]).replace(b"\x10\x00", b"\x10")
        frames.append((bytes(received[:1]), int(received[1:9], 16), payload))
        del received[:end]
    return frames


def slurp(path: str, limit: int = 1 << 20) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            data = b""
            while chunk := file.read(min(limit - len(data), 1 << 20)):
                data += chunk
            return data
    except OSError:
        return b""


def make_way_for_facts() -> None:
    """Gives exception facts a pipe where nothing is writable, as under another program's sandbox."""
    global facts_pipe
    try:
        os.mkdir(private, 0o700)
        os.rmdir(private)
    except OSError:
        facts_pipe, writer = os.pipe()
        for fd in (facts_pipe, writer):
            os.set_blocking(fd, False)
        os.set_inheritable(writer, True)
        os.environ["GLOVEBOX_FACTS"] = f"{writer} {os.fstat(writer).st_ino}"


def greet(paths: bytes, facts: "list[bytes]") -> None:
    """Answers the host's hello: what runs here, and what is seen at each path."""
    mounts = slurp("/proc/self/mountinfo", 1 << 24) if paths else b""
    fields = [b"version=%d.%d.%d" % sys.version_info[:3], *facts]
    for site in sys.path:
        if site.endswith("-packages") and os.path.isdir(site):
            fields.append(b"site=%d %b" % (os.stat(site).st_mtime_ns, os.fsencode(site)))
    for path in paths.split(b"\0") if paths else []:
        escaped = path
        for char in b"\\ \t\n":
            escaped = escaped.replace(bytes([char]), b"\\%03o" % char)
        mounted = any(b" %b %b" % (p, o) in mounts for p in (escaped, path) for o in (b"rw", b"ro"))
        try:
            stat = os.lstat(path)
            writable = not os.statvfs(path).f_flag & os.ST_RDONLY if os.path.exists(path) else False
            fields.append(b"seen=%d %d %d %d %d" % (stat.st_dev, stat.st_ino, stat.st_mtime_ns, mounted, writable))
        except OSError:
            fields.append(b"seen=0 0 0 0 0")
    send(b"h", b"\0".join(fields))


def report(code: int) -> None:
    """Sends what the program left behind, then its status: below zero for a signal."""
    fields = [b"code=%d" % code]
    if facts_pipe is not None:
        try:
            send(b"f", os.read(facts_pipe, 1 << 16))
        except BlockingIOError:
            pass
    elif os.path.isdir(private):
        if stamp := slurp(os.path.join(private, "fonts"), 16):
            fields.append(b"fonts=" + stamp.replace(b"\0", b""))
        if facts := slurp(os.path.join(private, "facts"), 1 << 16):
            send(b"f", facts)
        names = sorted(name for name in os.listdir(private) if name.endswith(".png"))
        for number, name in enumerate(names[:MAX_FIGURES]):
            picture = slurp(os.path.join(private, name), MAX_FIGURE_BYTES + 1)
            for start in range(0, len(picture), 1 << 18):
                send(b"g", picture[start : start + (1 << 18)], number)
        if len(names) > MAX_FIGURES:
            send(b"n", b"only the first %d figures are returned" % MAX_FIGURES)
    if code:
        files = counter_files.split(":") if counter_files else ["/sys/fs/cgroup/" + n for n in COUNTERS.split()]
        for path in files:
            limit, key = (b"pids", b"max") if "pids" in os.path.basename(path) else (b"memory", b"oom_kill")
            if any(line.startswith(key + b" ") and int(line.split()[1]) for line in slurp(path).splitlines()):
                fields.append(b"limit=" + limit)
    send(b"x", b"\0".join(fields))


def clean_up() -> None:
    """Removes the private folder, which on the host would outlive us."""
    try:
        for name in os.listdir(private):
            os.remove(os.path.join(private, name))
        os.rmdir(private)
    except OSError:
        pass
