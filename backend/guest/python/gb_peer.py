"""One end of the channel between a judge and a submission. Each asks, and serves the other until its answer comes."""

from __future__ import annotations

import _json
import _thread
import os

import gb_plain as plain
import gb_proxy as proxy
from gb_codec import Codec
from gb_folder import Folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CHANNEL = 3
MAX_MESSAGE = 64 << 20
# The methods that may say that an iteration has ended.
STEPS = ("next", "send", "throw")


class ScannerSettings:
    """What json's scanner reads. Importing json itself would take longer than most tests."""

    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


json: Any = _json
scan = json.make_scanner(ScannerSettings)
write = json.make_encoder(None, None, json.encode_basestring_ascii, None, ":", ",", False, False, True)


def to_line(value: Any) -> bytes:
    return ("".join(write(value, 0)) + "\n").encode()


class Disconnected(BaseException):
    """The other side has ended, or has sent what is no message."""


class Peer:
    is_judge = False

    def __init__(self) -> None:
        proxy.peer = self
        self.codec, self.folder = Codec(self.is_judge), Folder(os.getcwd())
        os.set_inheritable(CHANNEL, False)
        self.reader, self.writer = open(CHANNEL, "rb", closefd=False), open(CHANNEL, "wb", closefd=False)
        self.lock = _thread.RLock()
        # depth counts the requests in progress. Decoding makes some of its own, to hash the keys of a dict.
        self.depth = self.decoding = 0
        # broken says why the channel is of no more use, if so.
        self.broken = ""
        # notes says what could not cross. With must_fail the test cannot pass, whatever it has caught.
        self.notes: dict[str, bool] = {}
        self.must_fail = False

    def perform(self, operation: str, target: Any, *args: Any) -> Any:
        """Does what the other side asks."""
        if operation == "call":
            return target(*args[0], **dict(args[1]))
        if operation == "view":
            return plain.as_plain(target)
        if operation not in proxy.OPERATORS:
            raise TypeError(f"{operation} cannot cross to the test")
        for kind in type(target).__mro__:
            if (method := vars(kind).get(f"__{operation}__")) is not None:
                return method.__get__(target, type(target))(*args)
        raise TypeError(f"{type(target).__name__!r} object has no __{operation}__")

    def export_state(self) -> Any:
        """Returns what the other side must know of this process: its streams, folder and variables."""

    def import_state(self, state: Any) -> None:
        """Applies what the other side's export_state has returned."""

    def explain(self, error: BaseException) -> str:
        """Returns what the other side may see of a traceback."""
        return ""

    def ask(self, operation: str, *args: Any) -> Any:
        with self.lock:
            self.send([operation, *args])
            self.depth += 1
            try:
                while (message := self.receive())[0] not in ("return", "raise"):
                    self.send(self.answer(message))
            finally:
                self.depth -= 1
        if message[0] == "return":
            return message[1]
        if not hasattr(message[1], "__traceback__"):
            raise self.disconnect("sent something that is no exception")
        vars(message[1])["_gb_crossed"] = True
        if message[2]:
            message[1].__cause__ = type("InTheSubmission", (Exception,), {"__module__": "builtins"})(f"\n{message[2]}")
        is_step = operation == "next" or operation == "call" and proxy.marked(args[0], "name") in STEPS
        if isinstance(message[1], StopIteration) and not is_step:
            # It would quietly end a loop over map(), with the checks in it.
            raise RuntimeError("the other side raised StopIteration") from message[1]
        raise message[1]

    def answer(self, request: list[Any]) -> list[Any]:
        try:
            return ["return", self.perform(*request)]
        except Disconnected:
            raise
        except BaseException as error:
            return ["raise", error, self.explain(error)]
        finally:
            request.clear()

    def send(self, message: list[Any]) -> None:
        """Empties message, so that it holds no container."""
        if self.broken:
            raise self.disconnect(self.broken)
        codec = self.codec
        try:
            changes = codec.changes() if codec.linked and not self.decoding else []
            body = [codec.encode(part) for part in (self.export_state(), *message)]
            between_calls = self.depth == 0 and (self.is_judge or message[0] in ("return", "raise"))
            message.clear()
            gone = [] if self.decoding else codec.release_unused(between_calls)
            if len(line := to_line([self.folder.changes(), changes, body, gone])) > MAX_MESSAGE:
                raise ValueError("a value is over the limit of 64 MiB")
        except (RecursionError, ValueError) as error:
            self.notes[str(error)] = True
            self.broken = "cannot be reached any more"
            line = to_line([[], [], [None, "refuse", str(error)], []])
        try:
            self.writer.write(line)
            self.writer.flush()
        except OSError:
            raise self.disconnect("has ended") from None

    def receive(self) -> list[Any]:
        try:
            line = b"" if self.broken else self.reader.readline(MAX_MESSAGE)
        except OSError:
            line = b""
        if not line:
            raise self.disconnect(self.broken or "has ended")
        self.decoding += 1
        try:
            files, changes, body, gone = scan(line.decode("ascii"), 0)[0]
            for name, content in files:
                self.folder.apply(name, content)
            for number, items in changes:
                self.codec.update(number, items)
            message: list[Any]
            state, *message = self.codec.decode_all(body)
            for number in gone:
                self.codec.forget(number)
            if type(message[0]) is not str or len(message) < 2 + (message[0] == "raise"):
                raise ValueError("a message is malformed")
        except (Exception, SystemExit, GeneratorExit) as error:
            raise self.disconnect(f"sent something that is no message ({type(error).__name__})") from None
        finally:
            self.decoding -= 1
        if message[0] == "refuse":
            self.notes[str(message[1])[:200]] = True
            raise self.disconnect("could not send its answer")
        if state is not None:
            self.import_state(state)
        return message

    def disconnect(self, reason: str) -> Disconnected:
        self.broken, self.must_fail = reason, True
        return Disconnected(f"the {'submission' if self.is_judge else 'test'} {reason}")
