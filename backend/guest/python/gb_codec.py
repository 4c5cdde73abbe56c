"""Turns values into JSON's and back. What comes from the other side may be anything, and only ever makes plain data.

Each side numbers what it sends that has an identity. A mutable container has a copy on each side, and for as long as
both hold theirs each message carries the changes. Any other object stays where it is, and gets a proxy.
"""

from __future__ import annotations

import _operator
import _weakref
import sys

import gb_plain as plain
import gb_proxy as proxy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 200
# MAX_LINKED bounds the items that are kept in step between calls, since each call looks at them all.
MAX_LINKED = 5000
# Larger integers go in hexadecimal, since Python limits the digits of a decimal one.
LARGE = 1 << 256
SCALARS = {type(None), bool, float, str}
CONSTANTS = {"...": ..., "n/a": NotImplemented}


class Codec:
    def __init__(self, is_judge: bool) -> None:
        self.is_judge, self.count = is_judge, 0
        # numbers has the number of everything in the tables below, by id().
        self.numbers: dict[int, int] = {}
        # Our objects that the other side may use, and the classes and exceptions that either side has described.
        self.exported: dict[int, Any] = {}
        self.described: dict[int, Any] = {}
        self.proxies: dict[int, Any] = {}
        self.released: list[int] = []
        # Each container, with what it held when the two copies were last the same.
        self.linked: dict[int, list[Any]] = {}

    def number(self, value: Any) -> int:
        if id(value) not in self.numbers:
            self.count += 1 if self.is_judge else -1
            self.numbers[id(value)] = self.count
        return self.numbers[id(value)]

    def encode_all(self, items: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise RecursionError(f"a value is nested over {MAX_DEPTH} deep")
        if not items:
            return items if isinstance(items, str) else []
        if isinstance(items, str) or (kinds := set(map(type, items))) <= SCALARS:
            return items
        if kinds == {int} and -LARGE < min(items) and max(items) < LARGE:
            return items
        return [self.encode(item, depth + 1) for item in items]

    def encode(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind in SCALARS or kind is int and -LARGE < value < LARGE:
            return value
        if issubclass(kind, proxy.Proxy):
            return ["=", value._gb_number]
        if value is ... or value is NotImplemented:
            return ["..." if value is ... else "n/a"]
        name = plain.name_of(kind)
        if name in plain.FROZEN:
            return [name, self.encode_all(plain.FROZEN[name](value), depth)]
        if not name and plain.is_numpy(value, "generic") and value.dtype.kind != "V":
            return ["scalar", self.encode(sys.modules["numpy"].array(value), depth)]
        if issubclass(kind, type) and plain.name_of(value):
            return ["type", plain.name_of(value)]
        if name in plain.COMMON and not self.is_judge and len(self.linked) > MAX_LINKED * 2:
            if id(value) not in self.numbers:  # The judge would let go of it at once, and a link takes memory.
                return [name, [], None, self.encode_all(plain.contents(value), depth)]
        number = self.number(value)
        if number in self.linked or (number > 0) != self.is_judge:
            return ["=", number]
        if name in plain.MUTABLE and not (name == "numpy.ndarray" and value.dtype.kind == "V"):
            items = plain.contents(value)
            self.linked[number] = [value, items]
            return [name, self.encode_all(plain.MUTABLE[name](value), depth), number, self.encode_all(items, depth)]
        self.exported[number] = value
        if issubclass(kind, type):
            return self.encode_class(value)
        if issubclass(kind, BaseException):
            details = {} if self.is_judge else {k: v for k, v in vars(value).items() if k[:1] != "_"}
            args = value.args + ((value.filename,) if isinstance(value, OSError) and value.filename else ())
            return ["error", number, self.encode_class(kind), self.encode_all([args, details, str(value)], depth)]
        return ["awaitable" if kind.__name__ == "coroutine" else "object", number, self.encode_class(kind)]

    def encode_class(self, kind: type) -> Any:
        """Describes a class without handing it over: that of a file, say, would open any other."""
        if plain.name_of(kind):
            return ["type", plain.name_of(kind)]
        if kind is BaseException:
            return ["exception"]
        if (number := self.number(kind)) in self.described:
            return ["=", number]
        self.described[number] = kind
        return ["class", number, [self.encode_class(base) for base in kind.__bases__], proxy.describe(kind)]

    def decode_all(self, items: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH + 1 or not isinstance(items, (list, str)):
            raise ValueError("a value is malformed, or nested too deep")
        if isinstance(items, str) or set(map(type, items)).isdisjoint((list, dict)):
            return items
        return [self.decode(item, depth + 1) for item in items]

    def decode(self, data: Any, depth: int = 0) -> Any:
        if not isinstance(data, (list, dict)):
            return data
        tag, *rest = data
        if tag == "=":
            return self.find(rest[0])
        if tag in plain.FROZEN:
            return plain.build(tag, self.decode_all(rest[0], depth))
        if tag in plain.MUTABLE:
            container = plain.build(tag, self.decode_all(rest[0], depth))
            if rest[1] is None:
                plain.fill(container, self.decode_all(rest[2], depth))
            else:
                self.linked[self.adopt(rest[1], container)] = [container, None]
                self.update(rest[1], rest[2], depth)
            return container
        if tag in ("object", "awaitable"):
            handle = self.proxy_for(rest[0], self.decode_all(rest[1:], depth)[0])
            return handle if tag == "object" else wait_for(handle)
        if tag == "error":
            return self.error(rest[0], self.decode_all(rest[1:2], depth)[0], *self.decode_all(rest[2], depth))
        if tag == "class":
            kind = proxy.make_class(self.decode_all(rest[1], depth), *rest[2])
            self.described[rest[0]] = kind
            self.adopt(rest[0], kind)
            return kind
        if tag == "scalar":
            return self.decode_all(rest, depth)[0][()]
        return plain.named(rest[0]) if tag == "type" else Exception if tag == "exception" else CONSTANTS[tag]

    def adopt(self, number: int, value: Any) -> int:
        """Notes the number of something that the other side has sent, unless it is a class that we have too."""
        if type(number) is not int or (number > 0) == self.is_judge:
            raise ValueError("a number is not the sender's to give")
        if type(value) is not type:
            self.numbers[id(value)] = number
        return number

    def find(self, number: int) -> Any:
        if number in self.linked:
            return self.linked[number][0]
        if number in self.exported:
            return self.exported[number]
        found = self.described[number]
        if number > 0 and self.is_judge and not issubclass(found, Exception):
            raise ValueError("that class was not handed over")
        return found

    def proxy_for(self, number: int, kind: Any) -> Any:
        handle = self.proxies[number]() if number in self.proxies else None
        if handle is None:
            if kind is object:
                kind = proxy.make_class([], "object", "builtins", ["__repr__"], "")
            if not proxy.is_proxy(kind) or not issubclass(kind, proxy.Proxy) or (number > 0) == self.is_judge:
                raise ValueError("an object's class is not the sender's")
            handle = object.__new__(kind)
            proxy.mark(handle, number=number, name="", taint="", constructed=False)
            self.proxies[number] = _weakref.ref(handle, lambda _: self.released.append(number))
        return handle

    def error(self, number: int, kind: Any, args: tuple[Any, ...], details: dict[str, Any], text: str) -> Any:
        if not issubclass(kind, BaseException):
            raise ValueError("an exception's class is none")
        if kind.__module__ == "builtins" and type(kind) is type:
            try:
                error = kind(*args)
            except TypeError:  # Its arguments were changed after it was made.
                error = kind.__new__(kind)  # type: ignore[call-overload]
        else:
            real: Any = next(base for base in kind.__mro__ if type(base) is type)
            error = real.__new__(kind, *args)
            error.args = args
        vars(error).update({k: v for k, v in details.items() if k[:1] != "_" and not hasattr(BaseException, k)})
        vars(error)["_gb_text"] = str(text)
        self.described[self.adopt(number, error)] = error
        return error

    def update(self, number: int, items: Any, depth: int = 0) -> None:
        link = self.linked[number]
        plain.fill(link[0], self.decode_all(items, depth))
        link[1] = plain.contents(link[0])

    def changes(self) -> list[Any]:
        """Returns the new contents of each linked container that has changed here."""
        changed = []
        for number, link in list(self.linked.items()):
            now, before = plain.contents(link[0]), link[1]
            if now != before if isinstance(now, str) else not same_items(now, before):
                link[1] = now
                changed.append([number, self.encode_all(now)])
        return changed

    def release_unused(self, between_calls: bool) -> list[int]:
        """Returns the numbers of the proxies and containers that are no longer held here, or no longer fit."""
        gone = []
        while self.released:
            if (number := self.released.pop()) in self.proxies and self.proxies[number]() is None:
                del self.proxies[number]
                gone.append(number)
        if between_calls and self.linked:
            unheld = reference_count([[]])
            for number in list(self.linked):
                if reference_count(self.linked[number]) <= unheld:
                    self.forget(number)
                    gone.append(number)
            room = MAX_LINKED if self.is_judge else sys.maxsize
            for number in reversed(list(self.linked)):
                if (size := len(self.linked[number][1]) + 20) <= room:
                    room -= size
                else:
                    self.forget(number)
                    gone.append(number)
        return gone

    def forget(self, number: int) -> None:
        if number in self.linked:
            self.numbers.pop(id(self.linked.pop(number)[0]), None)
        elif number in self.exported and number not in self.described:
            del self.numbers[id(self.exported.pop(number))]


def reference_count(link: list[Any]) -> int:
    return sys.getrefcount(link[0])


def same_items(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(_operator.is_, now, before))


async def wait_for(coroutine: Any) -> Any:
    return proxy.peer.ask("await", coroutine)
