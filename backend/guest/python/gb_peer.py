"""One end of the channel between a judge and a submission. Each asks, and serves the other until its answer comes."""

from __future__ import annotations

import _json
import _thread
import os

import gb_plain as plain
import gb_remote as remote
from gb_codec import Codec
from gb_folder import Folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CHANNEL = 3
MAX_MESSAGE = 64 << 20
# The methods that may say that an iteration has ended.
STEPS = ("next", "send", "throw")


class Settings:
    """What json's scanner reads. Importing json itself would take longer than most tests."""

    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


json: Any = _json
scan = json.make_scanner(Settings)
write = json.make_encoder(None, None, json.encode_basestring_ascii, None, ":", ",", False, False, True)


def to_line(value: Any) -> bytes:
    return ("".join(write(value, 0)) + "\n").encode()


class Gone(BaseException):
    """The other side has ended, or has sent what is no message."""


class Peer:
    is_judge = False

    def __init__(self) -> None:
        remote.peer = self
        self.codec, self.folder = Codec(self.is_judge), Folder(os.getcwd())
        os.set_inheritable(CHANNEL, False)
        self.reader, self.writer = open(CHANNEL, "rb", closefd=False), open(CHANNEL, "wb", closefd=False)
        self.lock = _thread.RLock()
        # depth counts the requests in progress. Decoding makes some of its own, to hash the keys of a dict.
        self.depth = self.decoding = 0
        # Why the channel is of no more use.
        self.gone = ""
        # notes says what could not cross, and spoiled that the test cannot pass, whatever it has caught.
        self.notes: dict[str, bool] = {}
        self.spoiled = False

    def perform(self, operation: str, target: Any, *args: Any) -> Any:
        """Does what the other side asks."""
        if operation == "call":
            return target(*args[0], **dict(args[1]))
        if operation == "view":
            return plain.view(target)
        if operation not in remote.OPERATORS:
            raise TypeError(f"{operation} cannot cross to the test")
        for kind in type(target).__mro__:
            if (method := vars(kind).get(f"__{operation}__")) is not None:
                return method.__get__(target, type(target))(*args)
        raise TypeError(f"{type(target).__name__!r} object has no __{operation}__")

    def tell_surroundings(self) -> Any:
        """Returns what the other side must know of this one's streams."""

    def hear_surroundings(self, news: Any) -> None:
        """Acts on that."""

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
            raise self.lose("sent something that is no exception")
        vars(message[1])["_gb_crossed"] = True
        if message[2]:
            message[1].__cause__ = type("InTheSubmission", (Exception,), {"__module__": "builtins"})(f"\n{message[2]}")
        is_step = operation == "next" or operation == "call" and remote.marked(args[0], "name") in STEPS
        if isinstance(message[1], StopIteration) and not is_step:
            # It would quietly end a loop over map(), with the checks in it.
            raise RuntimeError("the other side raised StopIteration") from message[1]
        raise message[1]

    def answer(self, request: list[Any]) -> list[Any]:
        try:
            return ["return", self.perform(*request)]
        except Gone:
            raise
        except BaseException as error:
            return ["raise", error, self.explain(error)]
        finally:
            request.clear()

    def send(self, message: list[Any]) -> None:
        """Empties message, so that it holds no container."""
        if self.gone:
            raise self.lose(self.gone)
        codec = self.codec
        try:
            changes = codec.changes() if codec.linked and not self.decoding else []
            body = [codec.encode(part) for part in (self.tell_surroundings(), *message)]
            between_calls = self.depth == 0 and (self.is_judge or message[0] in ("return", "raise"))
            message.clear()
            gone = [] if self.decoding else codec.let_go(between_calls)
            if len(line := to_line([self.folder.changes(), changes, body, gone])) > MAX_MESSAGE:
                raise ValueError("a value is over the limit of 64 MiB")
        except (RecursionError, ValueError) as error:
            self.notes[str(error)] = True
            self.gone = "cannot be reached any more"
            line = to_line([[], [], [None, "refuse", str(error)], []])
        try:
            self.writer.write(line)
            self.writer.flush()
        except OSError:
            raise self.lose("has ended") from None

    def receive(self) -> list[Any]:
        try:
            line = b"" if self.gone else self.reader.readline(MAX_MESSAGE)
        except OSError:
            line = b""
        if not line:
            raise self.lose(self.gone or "has ended")
        self.decoding += 1
        try:
            files, changes, body, gone = scan(line.decode("ascii"), 0)[0]
            for name, content in files:
                self.folder.apply(name, content)
            for number, items in changes:
                self.codec.update(number, items)
            message: list[Any]
            news, *message = self.codec.decode_all(body)
            for number in gone:
                self.codec.forget(number)
            if type(message[0]) is not str or len(message) < 2 + (message[0] == "raise"):
                raise ValueError("a message is malformed")
        except (Exception, SystemExit, GeneratorExit) as error:
            raise self.lose(f"sent something that is no message ({type(error).__name__})") from None
        finally:
            self.decoding -= 1
        if message[0] == "refuse":
            self.notes[str(message[1])[:200]] = True
            raise self.lose("could not send its answer")
        if news is not None:
            self.hear_surroundings(news)
        return message

    def lose(self, reason: str) -> Gone:
        self.gone, self.spoiled = reason, True
        return Gone(f"the {'submission' if self.is_judge else 'test'} {reason}")
