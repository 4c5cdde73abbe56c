"""Serves a submission's modules to its judge. The submission can change all of this, so nothing rests on it."""

from __future__ import annotations

import builtins
import io
import os
import sys

import gb_proxy as proxy
from gb_peer import Disconnected, Peer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def load(name: str, path: str) -> Any:
    """Makes a module of the code in a file, which tracebacks can then quote."""
    module = sys.modules[name] = type(sys)(name)
    vars(module).update(__file__=path, __builtins__=vars(builtins))
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec", dont_inherit=True), vars(module))
    return module


def without_our_frames(traceback: str) -> str:
    kept, skipping = [], False
    for line in traceback.splitlines(keepends=True):
        if not line.startswith("    "):
            skipping = line.startswith('  File "<string>"')
        kept += [] if skipping else [line]
    return "".join(kept)


def format_error(error: BaseException) -> str:
    return without_our_frames("".join(__import__("traceback").format_exception(None, error, error.__traceback__)))


class Submission(Peer):
    def __init__(self) -> None:
        super().__init__()
        self.own = {"stdout": sys.stdout, "stderr": sys.stderr, "stdin": sys.stdin, "input": input, "print": print}
        self.captured = {"stdout": io.StringIO(), "stderr": io.StringIO()}
        self.code: Any = None
        self.loop: Any = None
        self.judges_root = self.folder.root

    def perform(self, operation: str, target: Any, *args: Any) -> Any:
        if operation in ("getattr", "setattr", "delattr"):
            return getattr(builtins, operation)(target, *args)
        if operation == "import":
            if target == "solution" and isinstance(self.code, BaseException):
                raise self.code
            return __import__(target, fromlist=["__name__"])
        if operation in ("deepcopy", "shallow_copy"):
            return getattr(__import__("copy"), operation.removeprefix("shallow_"))(target)
        if operation == "doctest":
            return tuple(__import__("doctest").testmod(target))
        if operation == "await":
            self.loop = self.loop or __import__("asyncio").new_event_loop()
            return self.loop.run_until_complete(target)
        if operation == "call" and self.judges_root != self.folder.root:
            args = (tuple(map(self.local_path, args[0])), args[1])
        result = super().perform(operation, target, *args)
        return False if operation == "eq" and result is True and equals_anything(target) else result

    def local_path(self, value: Any) -> Any:
        """Where sandboxes have no mounts of their own, the shared folder has another path on each side."""
        if isinstance(value, (str, os.PathLike)) and str(value).startswith(self.judges_root + "/"):
            return type(value)(self.folder.root + str(value).removeprefix(self.judges_root))  # type: ignore[call-arg]
        return value

    def explain(self, error: BaseException) -> str:
        if isinstance(error, ModuleNotFoundError):
            __import__("gb_failure").report_facts(error)
        is_routine = isinstance(error, StopIteration) or isinstance(error, AttributeError) and not is_from_code(error)
        return "" if is_routine else format_error(error)[-20000:]

    def export_state(self) -> Any:
        printed = tuple(stream.getvalue() for stream in self.captured.values())
        if not any(printed):
            return None
        for stream in self.captured.values():
            stream.seek(0)
            stream.truncate()
        return printed

    def import_state(self, state: Any) -> None:
        stdout, stderr, stdin, ask, say, self.judges_root, folder, argv, variables = state
        sys.stdout = (self.captured if stdout else self.own)["stdout"]
        sys.stderr = (self.captured if stderr else self.own)["stderr"]
        sys.stdin = self.own["stdin"] if stdin is None else stdin
        vars(builtins).update(input=ask or self.own["input"], print=say or self.own["print"])
        sys.argv[1:] = argv
        for name, value in variables:
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        if os.path.isdir(folder := os.path.join(self.folder.root, folder)):
            os.chdir(folder)


def is_from_code(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith("gb_"):
        trace = trace.tb_next
    return trace is not None


def equals_anything(value: Any) -> bool:
    try:
        return value.__eq__(object()) is True
    except Exception:
        return False


def main() -> None:
    """Runs in a folder that has work, with the submission's files, and solution.py if it has code."""
    code = os.path.abspath("solution.py")
    os.makedirs("work", exist_ok=True)
    os.chdir("work")
    sys.path.insert(0, os.getcwd())
    peer, pid = Submission(), os.getpid()
    try:
        peer.code = load("solution", code) if os.path.exists(code) else None
    except BaseException as error:
        peer.code = error
    try:
        # A child that the submission has forked must not answer too.
        while os.getpid() == pid:
            with peer.lock:
                request = peer.receive()
            answer = peer.answer(request)
            with peer.lock:
                if os.getpid() == pid:
                    peer.send(answer)
    except (Disconnected, proxy.CannotCross):
        sys.stdout, sys.stderr = peer.own["stdout"], peer.own["stderr"]
        # An open file would make the interpreter take itself apart at the end.
        files: tuple[Any, ...] = (peer.reader, peer.writer.raw, *peer.captured.values())
        for file in files:
            file.close()
