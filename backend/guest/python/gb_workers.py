"""Gives spawn and forkserver workers what the cells have defined, since they have no main file to import.

A worker repeats the cells' imports and definitions in their order, and gets a copy of the variables that those name.
"""

import _ast
import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

IS_FUNCTION = 0x1
DEFINITIONS = (_ast.Import, _ast.ImportFrom, _ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
HOOK = "__cell_defined__"

# A worker runs this as it unpickles its orders. What fails is left undefined, for the task that needs it to report.
WORKER = """
import contextlib, marshal, pickle, sys
sys.path[:], names = path, vars(sys.modules["__main__"])
def bind(pickles):
    for name, data in pickles.items():
        with contextlib.suppress(Exception):
            names[name] = pickle.loads(data)
bind(variables)
for name, code, operands in definitions:
    bind(operands)
    try:
        exec(marshal.loads(code), names)
    except Exception:
        names.pop(name, None)
bind(variables)
def missing(name):
    if name.startswith("__"):
        raise AttributeError(name)
    def fail(*args, **keywords):
        raise NameError(f"this worker lacks {name}; define it before the pool is made, or in a module")
    return fail
names["__getattr__"] = missing  # Otherwise the worker would die reading its task, and a Pool would wait for ever.
"""


def named_in(code: "CodeType", in_functions: bool) -> "set[str]":
    inner = [each for each in code.co_consts if isinstance(each, type(code))]
    followed = [each for each in inner if in_functions or not each.co_flags & IS_FUNCTION]
    return set(code.co_names).union(*(named_in(each, in_functions) for each in followed))


class Call:
    """Unpickling it calls a function."""

    def __init__(self, *call: object) -> None:
        self.call = call

    def __reduce__(self) -> "tuple[Any, ...]":
        return self.call


class Definitions:
    def __init__(self, names: "dict[str, Any]") -> None:
        self.names = names
        self.statements: list[tuple[Any, str, list[Any]]] = []
        # For each statement that has run, in order: its name and code, and the variables that it read then.
        self.made: dict[int, tuple[str, CodeType, dict[str, object]]] = {}
        setattr(builtins, HOOK, self.record)

    def trace(self, node: "Any", file: str, futures: "list[Any]", in_loop: bool = False) -> None:
        """Makes each definition at a cell's top level call record, since not all of a cell need run."""
        in_loop = in_loop or isinstance(node, (_ast.For, _ast.AsyncFor, _ast.While))
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            block = getattr(node, field, [])
            for index, each in reversed(list(enumerate(block))):
                # An assignment may define something too, as with namedtuple.
                assigns = isinstance(each, _ast.Assign) and isinstance(each.value, (_ast.Call, _ast.Lambda))
                if each in futures:
                    continue
                if isinstance(each, DEFINITIONS) or (assigns and not in_loop):
                    at: dict[str, Any] = {"lineno": each.lineno, "col_offset": 0}
                    hook, number = _ast.Name(HOOK, _ast.Load(), **at), _ast.Constant(len(self.statements), **at)
                    block.insert(index + 1, _ast.Expr(_ast.Call(hook, [number], [], **at), **at))
                    self.statements.append((each, file, futures))
                else:
                    self.trace(each, file, futures, in_loop)

    def record(self, number: int) -> None:
        statement, file, futures = self.statements[number]
        if isinstance(statement, _ast.Assign):
            value = self.names.get(getattr(statement.targets[0], "id", ""))
            if not issubclass(type(value), (type, type(named_in))) or value.__module__ != "__main__":
                return
        tree = _ast.Module([*futures, statement], [])
        code = compile(tree, file, "exec", _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        self.made.pop(number, None)
        self.made[number] = getattr(statement, "name", ""), code, self.values(named_in(code, in_functions=False))

    def values(self, wanted: "set[str]") -> "dict[str, object]":
        return {name: self.names[name] for name in wanted & self.names.keys() if not name.startswith("__")}

    def share(self, spawn: "Any") -> None:
        import marshal
        import pickle

        def pickled(values: "dict[str, object]") -> "dict[str, bytes]":
            pickles = {}
            for name, value in values.items():
                try:
                    pickles[name] = pickle.dumps(value)
                except Exception:
                    pass  # It is a module, which the worker imports, or something that cannot be copied.
            return pickles

        prepare = spawn.get_preparation_data

        def get_preparation_data(name: str) -> "dict[str, object]":
            made = list(self.made.values())
            used = {each for _, code, _ in made for each in named_in(code, in_functions=True)}
            definitions = [(each, marshal.dumps(code), pickled(operands)) for each, code, operands in made]
            given = {"path": sys.path, "variables": pickled(self.values(used)), "definitions": definitions}
            return {**prepare(name), "cells": Call(exec, (WORKER, given))}

        spawn.get_preparation_data = get_preparation_data
