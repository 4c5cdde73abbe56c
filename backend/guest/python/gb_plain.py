"""The types that cross between a judge and a submission by value: how each is taken apart and put together again."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def clock(time: Any) -> tuple[Any, ...]:
    return time.hour, time.minute, time.second, time.microsecond, time.tzinfo


# Each type that cannot change, with the arguments that make a copy. Bytes, which JSON lacks, go as Latin-1.
FROZEN: dict[str, Callable[[Any], Any]] = {
    "builtins.int": lambda v: (hex(v), 16),
    "builtins.bytes": lambda v: (v.decode("latin-1"), "latin-1"),
    "builtins.complex": lambda v: (v.real, v.imag),
    "builtins.tuple": list,
    "builtins.frozenset": list,
    "builtins.range": lambda v: (v.start, v.stop, v.step),
    "builtins.slice": lambda v: (v.start, v.stop, v.step),
    "decimal.Decimal": lambda v: (str(v),),
    "fractions.Fraction": lambda v: (v.numerator, v.denominator),
    "datetime.date": lambda v: (v.year, v.month, v.day),
    "datetime.time": clock,
    "datetime.datetime": lambda v: (v.year, v.month, v.day, *clock(v)),
    "datetime.timedelta": lambda v: (v.days, v.seconds, v.microseconds),
    "datetime.timezone": lambda v: v.__getinitargs__(),
    "zoneinfo.ZoneInfo": lambda v: (v.key,),
    "pathlib.PosixPath": lambda v: (str(v),),
    "pathlib.PurePosixPath": lambda v: (str(v),),
    "uuid.UUID": lambda v: (str(v),),
}
# Each type that can change, with the arguments that make an empty one.
MUTABLE: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("builtins.list", "builtins.set", "builtins.dict", "builtins.bytearray"), lambda v: ()),
    **dict.fromkeys(("collections.OrderedDict", "collections.Counter"), lambda v: ()),
    "collections.defaultdict": lambda v: (v.default_factory,),
    "collections.deque": lambda v: ((), v.maxlen),
    "array.array": lambda v: (v.typecode,),
    "numpy.ndarray": lambda v: (v.shape, v.dtype.str),
}
# The types that mean the same on both sides.
SHARED = {*FROZEN, *MUTABLE, *(f"builtins.{name}" for name in ("bool", "float", "str", "object", "type"))}

COMMON: dict[str, Any] = {"builtins.list": list, "builtins.tuple": tuple, "builtins.dict": dict}
names: dict[type, str] = {}


def name_of(kind: type) -> str:
    """Returns a type's name if it is one of SHARED, and otherwise nothing."""
    if kind not in names:
        name = f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}"
        names[kind] = name if name in SHARED and named(name) is kind else ""
    return names[kind]


def named(name: str) -> Any:
    if name not in SHARED:
        raise ValueError("no such type crosses by value")
    module, _, kind = name.partition(".")
    return getattr(__import__(module), kind, None)


def build(name: str, parts: list[Any]) -> Any:
    if name in COMMON:
        return COMMON[name](parts)
    if name == "numpy.ndarray":
        shape, layout = parts
        return __import__("numpy").zeros(shape, str(layout))
    return named(name)(parts) if name == "builtins.frozenset" else named(name)(*parts)


def is_numpy(value: Any, kind: str) -> bool:
    return "numpy" in sys.modules and issubclass(type(value), getattr(sys.modules["numpy"], kind, ()))


def contents(container: Any) -> Any:
    """Returns what a mutable container holds now: a list of its items, or its memory as text."""
    if type(container) is list:
        return container[:]
    if isinstance(container, dict):
        return [*container, *container.values()]
    if is_numpy(container, "ndarray"):
        return list(container.flat) if container.dtype.hasobject else container.tobytes().decode("latin-1")
    return bytes(container).decode("latin-1") if isinstance(container, bytearray) else list(container)


def fill(container: Any, items: Any) -> None:
    if type(container) is list:
        container[:] = items
        return
    if isinstance(items, str):
        items = items.encode("latin-1")
    if isinstance(container, dict):
        container.clear()
        half = len(items) // 2
        for key, value in zip(items[:half], items[half:]):
            container[key] = value
    elif isinstance(container, set):
        container.clear()
        container.update(items)
    elif not is_numpy(container, "ndarray"):
        container *= 0
        container.extend(items)
    elif container.dtype.hasobject:
        for index, item in enumerate(items):
            container.flat[index] = item
    elif container.size:
        container[...] = sys.modules["numpy"].frombuffer(items, container.dtype).reshape(container.shape)


def as_plain(value: Any) -> Any:
    """Returns the plain value that an object of another type compares as, or else NotImplemented."""
    from collections import UserList, abc

    # The base type's own method, since a subclass's could answer anything.
    kinds: tuple[Any, ...] = (int, float, str, bytes, tuple)
    for kind in kinds:
        if issubclass(type(value), kind):
            return kind.__getnewargs__(value)[0]
    for abstract, plain in ((abc.Mapping, dict), (abc.Set, set), ((list, UserList), list)):
        if isinstance(value, abstract):
            return plain(value)
    return sys.modules["numpy"].asarray(value) if is_numpy(value, "ndarray") else NotImplemented
