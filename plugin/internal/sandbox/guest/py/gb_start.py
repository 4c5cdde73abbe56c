"""Sets up what the supervisor and the program have in common, and then forks them apart.

Whatever can wait until after the fork does, so that the two get ready side by side.
"""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import os
import sys

import gb_boot as boot
import gb_channel as channel

# On 127.0.0.1 the proxy would now and then have the very port that a rule opens to the host's localhost.
# Other systems have no other loopback address, and no such rules, since nothing is confined there.
PROXY_ADDRESS = "127.0.0.54" if sys.platform == "linux" else "127.0.0.1"


def listen() -> "int | None":
    """Opens the proxy's port and announces it to programs, if there is a loopback."""
    import _socket

    try:
        listener = _socket.socket()
        listener.bind((PROXY_ADDRESS, 0))
        listener.listen(512)
    except OSError:
        return None
    url = f"http://{PROXY_ADDRESS}:{listener.getsockname()[1]}"
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        os.environ[name] = url
    return listener.detach()


def reset_signals() -> None:
    """Undoes what was inherited from a parent such as nohup. Python itself ignores SIGPIPE and SIGXFSZ."""
    for number in _signal.valid_signals() - {_signal.SIGPIPE, _signal.SIGXFSZ}:
        if _signal.getsignal(number) == _signal.SIG_IGN:
            _signal.signal(number, _signal.SIG_DFL)
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())


def open_no_input() -> int:
    """Returns an empty file whose access time, 0 at first, tells whether anything tried to read it."""
    try:
        if hasattr(os, "memfd_create"):
            fd = os.memfd_create("stdin")
        else:  # An interpreter that was built for an old C library, as conda's are, lacks it.
            fd = os.open(os.path.dirname(channel.private), os.O_TMPFILE | os.O_RDWR, 0o600)
        os.utime(fd, (0, 0))
        return fd
    except (AttributeError, OSError):
        return os.open(os.devnull, os.O_RDONLY)


def start() -> None:
    """Returns in the program's process, and never in the supervisor's."""
    if boot.settings.get("GLOVEBOX_SEAL"):
        import gb_seal

        gb_seal.close_ip_sockets()
    reset_signals()
    listener = listen() if boot.network == "proxy" else None

    # Both of these are keyed by the number that the descriptor has in the program's process.
    ours, theirs = {}, {}
    for number in (0, channel.REQUESTS):
        theirs[number], ours[number] = os.pipe()
    for number in (1, 2, channel.REPORTS):
        ours[number], theirs[number] = os.pipe()
    ours[channel.NO_INPUT] = open_no_input()
    theirs[channel.NO_INPUT] = os.dup(ours[channel.NO_INPUT])

    # The program's process sends the supervisor the descriptor on which its writes are announced.
    watch_sockets = None
    if "GLOVEBOX_GUEST_WATCH" in boot.settings:
        import _socket

        watch_sockets = _socket.socketpair()

    # The program shares our process group, which backends kill, unless strangers may be in it too.
    share_group = sys.platform == "linux" and os.getpgrp() == os.getpid()
    if pid := os.fork():
        for fd in theirs.values():
            os.close(fd)
        import gb_supervisor

        gb_supervisor.supervise(pid, ours, listener, watch_sockets)

    if watch_sockets:
        import gb_filter

        gb_filter.hand_over(*watch_sockets)
    if not share_group:
        os.setpgid(0, 0)
    for number, fd in theirs.items():
        os.dup2(fd, number)
    for fd in (*ours.values(), *theirs.values()):
        os.close(fd)
    if listener is not None:
        os.close(listener)
    if terminal := boot.settings.get("GLOVEBOX_GUEST_TERMINAL"):
        os.close(int(terminal.split()[0]))
