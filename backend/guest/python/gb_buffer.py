"""Buffers stdout as Python does for a pipe, and still saves what is in the buffer from a kill by the host."""

import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import gc
import os
import sys

import gb_link as link


def buffer_stdout() -> None:
    stdout = open(1, "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors, closefd=False)
    stdout.buffer.raw.name = "<stdout>"  # type: ignore[attr-defined]
    vars(sys).update(stdout=stdout, __stdout__=stdout)
    gc.freeze()  # gb_exit would otherwise take it for a file that the program has left open.

    def flush_and_die(number: int, frame: object) -> None:
        try:
            stdout.flush()
        finally:
            os.kill(os.getpid(), _signal.SIGKILL)

    if sys.platform != "win32":
        _signal.signal(link.LAST_WORDS, flush_and_die)
