"""Replaces the program's process with a command."""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import errno
import os
import sys

import gb_channel as channel
import gb_link as link

NOT_RUNNABLE, NOT_FOUND = 126, 127


def take_terminal(name: str) -> None:
    """Makes a terminal the controlling one of a new session, and our stdin, stdout and stderr."""
    import fcntl
    import termios

    if os.getpgrp() == os.getpid():
        os.setpgid(0, os.getpgid(os.getppid()))  # The leader of a group cannot start a session.
    os.setsid()
    terminal = os.open(name, os.O_RDWR)
    try:
        os.tcgetpgrp(terminal)  # Opening it is usually enough, and gVisor refuses to be asked again.
    except OSError:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    for fd in (0, 1, 2):
        os.dup2(terminal, fd)
    os.close(terminal)
    os.environ.setdefault("TERM", "xterm-256color")


def find(name: str) -> "str | None":
    """Searches PATH as a shell does: a file that cannot be run is chosen only if there is no better."""
    if os.name == "nt":
        import shutil

        return shutil.which(name)
    if "/" in name:
        return name
    paths = [os.path.join(folder or ".", name) for folder in os.environ["PATH"].split(":")]
    runnable = (path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path))
    return next(runnable, None) or next(filter(os.path.isfile, paths), None)


def execute(path: str, argv: "list[str]") -> None:
    if os.name == "nt":
        import subprocess

        os._exit(subprocess.call([path, *argv[1:]]))
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and a command would inherit that.
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execv(path, argv)
    except OSError as error:
        if error.errno != errno.ENOEXEC or b"\0" in channel.read_file(path, 80):
            raise
        os.execv("/bin/sh", ["sh", path, *argv[1:]])  # It is a script with no #! line.


def run(request: channel.Request) -> None:
    """Never returns."""
    argv = request.args
    if request.fields["command"] == "shell":
        argv = ["bash" if find("bash") else "sh", "-c", *argv]
    os.environ["PWD"] = request.fields["workdir"]
    code, problem = NOT_FOUND, "command not found"
    path = find(argv[0])
    try:
        if path:
            execute(path, argv)
    except (FileNotFoundError, NotADirectoryError):
        if path and os.path.exists(path):
            code, problem = NOT_RUNNABLE, "the interpreter or loader that it names is missing"
            if channel.read_file(path, 256).partition(b"\n")[0].endswith(b"\r"):
                problem = "its #! line ends in a carriage return; save it with LF line endings, not CRLF"
    except OSError as error:
        code, problem = NOT_RUNNABLE, str(error.strerror)
    if code == NOT_FOUND:
        link.report(b"f", "command=" + argv[0])
    sys.stderr.write(f"glovebox: {argv[0]}: {problem}\n")
    os._exit(code)
