"""Proxies for the objects and classes that stay on the other side.

An answer that depends on a plain value of ours is worked out here, since the other side could give whichever suits it.
"""

from __future__ import annotations

import _operator
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, NoReturn

# The process's one gb_peer.Peer.
peer: Any = None

COMPARISONS = "eq ne lt le gt ge".split()
ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()
ARITHMETIC += [side + name for side in "ri" for name in ARITHMETIC]
OTHERS = """call iter next len reversed contains getitem setitem delitem enter exit hash bool str repr format dir copy
    abs neg pos invert int float complex index round trunc floor ceil bytes fspath""".split()
OPERATORS = frozenset(COMPARISONS + ARITHMETIC + OTHERS)
# The methods of the built-in types by which a test, or assertSetEqual, compares.
COMPARING = "difference symmetric_difference issubset issuperset isdisjoint startswith endswith equals".split()
# Libraries obey other special attributes: __array_interface__ names memory to read, and __test__ configures a runner.
READABLE = "name qualname doc dict annotations code defaults kwdefaults members slots version all wrapped".split()
# The built-in types that isinstance takes a proxy for, if its object is of one.
BUILTIN_BASES: dict[str, type] = {
    kind.__name__: kind
    for kind in (int, float, str, bytes, tuple, list, dict, set, type(x for x in ""), type(lambda: 0))
    + (type((lambda: 0).__code__),)
}


class CannotCross(BaseException):
    """Something cannot cross. It is no Exception, so that a test which expects any does not take it for one."""


def refuse(reason: str) -> NoReturn:
    peer.notes[reason] = peer.must_fail = True
    raise CannotCross(reason)


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), (Proxy, ProxyClass))


def get_attribute(self: Any, name: str) -> Any:
    if name.startswith("_gb_") or name.startswith("__") and name.endswith("__") and name[2:-2] not in READABLE:
        raise AttributeError(name)
    value = peer.ask("getattr", self, name)
    if name == "__doc__" and "doctest" in sys.modules and ">>>" in str(value):
        refuse("the examples in a submission's docstring cannot run in the judge")
    if name in COMPARING and peer.is_judge and marked(self, "constructed") is False and callable(value):
        return lambda *args: value(*args) if any(map(is_proxy, args)) else plain_method(self, name)(*args)
    if issubclass(type(value), Proxy) and callable(value):
        mark(value, name=name, taint="sub" if marked(self, "taint") in ("sub", "rsub") else "")
    elif type(value) is ProxyClass:
        type.__setattr__(value, "_gb_capitalized", name[:1].isupper())
    return value


def plain_method(self: Any, name: str) -> Any:
    if is_proxy(plain := peer.ask("view", self)) or not hasattr(plain, name):
        refuse(f"a submission's object is not asked to compare itself with a plain value, by {name}")
    return getattr(plain, name)


def mark(handle: Any, **marks: Any) -> None:
    for name, value in marks.items():
        object.__setattr__(handle, "_gb_" + name, value)


def marked(value: Any, name: str) -> Any:
    return getattr(value, "_gb_" + name) if issubclass(type(value), Proxy) else ""


def operate(self: Any, name: str, *args: Any, **keywords: Any) -> Any:
    taint = marked(self, "taint")
    result = peer.ask(name, self, *((args, (*keywords.items(),)) if name == "call" else args))
    if name == "exit" and args[0] and (issubclass(args[0], AssertionError) or not issubclass(args[0], Exception)):
        return False  # A failed check is not the other side's to swallow.
    if taint and name not in ("str", "repr", "format", "hash", "eq", "ne"):
        return with_taint(result, taint)
    if type(self) is ProxyClass and issubclass(type(result), Proxy):
        mark(result, constructed=getattr(self, "_gb_capitalized", False))
    return result


def with_taint(result: Any, cause: str) -> Any:
    """Keeps what was computed from a plain value of ours from becoming one, as in abs(answer - expected)."""
    if issubclass(type(result), Proxy):
        mark(result, taint=cause)
    elif result is not NotImplemented and peer.is_judge:
        refuse("arithmetic between a submission's object and a plain value cannot give a plain value")
    return result


def compare(self: Any, name: str, other: Any) -> Any:
    if is_proxy(other) or not peer.is_judge:
        return peer.ask(name, self, other)
    if (plain := peer.ask("view", self)) is not NotImplemented and not is_proxy(plain):
        return getattr(_operator, name)(plain, other) if not self._gb_taint else with_taint(plain, "")
    peer.notes["a submission's object is never asked how it compares with a plain value"] = True
    return NotImplemented


def calculate(self: Any, name: str, other: Any, *more: Any) -> Any:
    if is_proxy(other):
        taint = marked(other, "taint") or self._gb_taint
    elif isinstance(self, (int, float)) and not marked(self, "taint"):
        plain = self.__class__(peer.ask("view", self))
        result = getattr(plain, f"__{name}__", lambda *_: NotImplemented)(other, *more)
        return result if result is not NotImplemented else getattr(float(plain), f"__{name}__", lambda _: result)(other)
    else:
        taint = self._gb_taint or ("" if name.endswith("pow") else name)  # A power is no way to compare.
    result = peer.ask(name, self, other, *more)
    return with_taint(result, taint) if taint else result


def contains(self: Any, _: str, item: Any) -> bool:
    # A test that has made an object from a class knows that it asks the submission. Any other expects a collection.
    if self._gb_constructed or not peer.is_judge:
        return bool(peer.ask("contains", self, item))
    if not any("__iter__" in vars(kind) for kind in type(self).__mro__):
        refuse("a submission's object that cannot be iterated is not asked what it contains")
    if isinstance(self, str):
        return item in str(self)
    return any(each is item or each == item for each in self)


def method(name: str) -> Callable[..., Any]:
    how: Any = compare if name in COMPARISONS else calculate if name in ARITHMETIC else operate
    how = contains if name == "contains" else how
    return lambda self, /, *args, **keywords: how(self, name, *args, **keywords)


METHODS = {f"__{name}__": method(name) for name in OPERATORS}


class Proxy:
    """Stands for an object on the other side. Its class is a ProxyClass for the object's, with the same operators."""

    # _gb_name is the attribute that it was read as. _gb_taint names the arithmetic with a plain value of ours that it
    # came from. _gb_constructed says that the test made it by calling a class.
    __slots__ = ("_gb_number", "_gb_name", "_gb_taint", "_gb_constructed", "__weakref__")
    __getattr__ = get_attribute

    def __setattr__(self, name: str, value: Any) -> None:
        peer.ask("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        peer.ask("delattr", self, name)

    def __deepcopy__(self, _: Any) -> Any:
        return peer.ask("deepcopy", self)

    def __reduce_ex__(self, _: Any) -> Any:
        refuse("a submission's object cannot be pickled")

    def __copy__(self) -> Any:
        return peer.ask("shallow_copy", self)


class ProxyClass(type):
    """Stands for a class on the other side. It is a real class here, so that isinstance and except work."""

    __getattr__ = get_attribute
    __setattr__, __delattr__ = Proxy.__setattr__, Proxy.__delattr__
    __call__, __iter__, __getitem__ = method("call"), method("iter"), method("getitem")
    __doc__ = property(lambda cls: get_attribute(cls, "__doc__"))

    def __new__(cls, *_: Any, **__: Any) -> Any:
        refuse("a class cannot inherit from one on the other side")

    def __len__(cls) -> Any:
        return peer.ask("len", cls)

    def __bool__(cls) -> bool:
        return True


def describe(kind: type) -> list[Any]:
    """Returns what make_class needs, but for the bases."""
    defined = {name for base in kind.__mro__[:-1] for name, value in vars(base).items() if value is not None}
    operators = [name for name in METHODS if name in defined] + ["__str__", "__repr__", "__format__", "__dir__"]
    builtin_base = next((name for name, base in BUILTIN_BASES.items() if issubclass(kind, base)), "")
    return [kind.__name__, str(kind.__module__), operators + ["__hash__"] * ("__eq__" in operators), builtin_base]


def make_class(bases: list[Any], name: str, module: str, operators: list[str], builtin_base: str) -> Any:
    # A doctest takes for its own whatever is from its module.
    members: dict[str, Any] = {"__module__": "solution" if module == "__main__" else str(module)}
    if errors := tuple(base for base in bases if issubclass(base, BaseException)):
        if known := known_error(module, name):
            return known
        members["__str__"] = lambda self: vars(self).get("_gb_text", "")
        members["__getattr__"] = lambda self, name: get_attribute(self, "_gb_" if name[:1] == "_" else name)
        return type.__new__(ProxyClass, name, errors, members)
    members.update({operator: METHODS[operator] for operator in operators}, __slots__=(), __array_ufunc__=None)
    members["__doc__"] = property(lambda self: get_attribute(self, "__doc__"))
    if builtin_base:
        members["__class__"] = property(lambda _, kind=BUILTIN_BASES[builtin_base]: kind)  # type: ignore[misc]
    if peer.is_judge and module.partition(".")[0] in ("pandas", "scipy", "torch", "sympy", "numpy"):
        peer.notes[f"a {name} stays in the submission's sandbox, and the test has only a proxy"] = True
    proxied_bases = tuple(base for base in bases if type(base) is ProxyClass)
    return type.__new__(ProxyClass, name, proxied_bases or (Proxy,), members)


def known_error(module: str, name: str) -> Any:
    """Returns our own class of that name, unless raising it would steer a test runner."""
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if type(found) is type and (issubclass(found, Exception) or found in (SystemExit, GeneratorExit)):
        homes = {base.__module__.partition(".")[0] for base in found.__mro__}
        if homes.isdisjoint(("unittest", "_pytest", "pytest", "doctest", "bdb")):
            return found
    return None
