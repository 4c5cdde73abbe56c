"""Gives the judge spoiled copies of real messages. Each must be refused or give a value, and have no other effect."""

import collections
import datetime
import decimal
import fractions
import io
import json
import os
import pathlib
import random
import sys
import uuid

import gb_codec
import gb_judge
import gb_peer
import gb_plain
import gb_proxy


class Thing(collections.namedtuple("Thing", "a")):
    pass


class Oops(KeyError):
    pass


VALUES = [
    [1, 2**300, b"a", (1j,), {1: {2}}], collections.defaultdict(list, a=[]), collections.deque([1], 2), range(3),
    decimal.Decimal(1), fractions.Fraction(1, 2), datetime.datetime.now(datetime.timezone.utc), pathlib.Path("a"),
    uuid.UUID(int=1), bytearray(b"a"), Thing(1), Thing, Oops(1), OSError(2, "no", "file"), len, int, ...,
]
WORDS = [
    *gb_plain.SHARED, "=", "type", "class", "error", "object", "scalar", "exception", "awaitable", "call", "getattr",
    "raise", "os.system", "builtins.eval", "builtins.exec", "os", "unittest", "SkipTest", "KeyboardInterrupt",
    "__globals__", "__class__", "__init__", "../escaped", "/escaped", "a.py", "",
    None, 0, 1, 2, -1, -2, [], {}, ["=", 2],
]
ALLOWED_IMPORTS = {name.partition(".")[0] for name in gb_plain.SHARED}
for name in ALLOWED_IMPORTS:
    try:
        __import__(name)
    except ImportError:
        pass


def spoil(data, dice):
    if isinstance(data, list) and data and dice.random() < 0.85:
        i = dice.randrange(len(data))
        return data[:i] + dice.choice([[spoil(data[i], dice)]] * 8 + [[], [data[i], data[i]]]) + data[i + 1 :]
    return dice.choice([*WORDS, gb_codec.Codec(False).encode(dice.choice(VALUES))])


def watch(event, args):
    is_ours = event == "open" and (isinstance(args[0], int) or args[0].startswith((root + "/", "/usr/", sys.prefix)))
    is_allowed = event == "import" and args[0].partition(".")[0] in ALLOWED_IMPORTS
    if event.split(".")[0] in ("open", "import", "subprocess", "pickle", "ctypes") or event in ("exec", "os.system"):
        if not is_ours and not is_allowed and "zoneinfo" not in str(sys._getframe(1).f_code.co_filename):
            effects.append((event, args))


os.mkdir("work")
os.chdir("work")
os.dup2(os.open(os.devnull, os.O_RDWR), gb_peer.CHANNEL)
root, effects, outcomes, dice = os.getcwd(), [], collections.Counter(), random.Random(1)
sys.addaudithook(watch)
for _ in range(int(sys.argv[1])):
    value = gb_codec.Codec(False).encode(dice.choice(VALUES))
    body = dice.choice([[None, "return", value], [None, "raise", value, ""], [None, "getattr", ["=", 2], "name"]])
    message = [[["file", "text"]], [[1, [1]]], body, []]
    for _ in range(dice.randrange(4)):
        message = spoil(message, dice)
    judge = gb_judge.Judge(None, False)
    judge.reader = io.BytesIO(json.dumps(message).encode() + b"\n")
    try:
        judge.ask("call", [], spoil)
        outcomes["value"] += 1
    except (gb_peer.Disconnected, gb_proxy.CannotCross):
        outcomes["refused"] += 1
    except BaseException as error:
        assert vars(error.__cause__ if isinstance(error, RuntimeError) else error).get("_gb_crossed"), message
        assert not isinstance(error, (KeyboardInterrupt, StopIteration)), message
        outcomes["exception"] += 1
    assert not effects and os.listdir("..") == ["work"], (effects, message)
assert len(outcomes) == 3, outcomes
print(dict(outcomes))
