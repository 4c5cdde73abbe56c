"""Runs one cell after another in this interpreter, as a notebook does."""

import _ast
import _signal  # type: ignore[import-not-found]  # signal itself would import enum.
import linecache
import os
import resource
import sys

import gb_boot as boot
import gb_link as link
import gb_python
import gb_workers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from types import CodeType
    from typing import Any

IS_COROUTINE = 0x80
AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def widen_tables(pandas: "Any") -> None:
    """By default pandas fits a table to a terminal of 80 columns, and leaves out those in the middle."""
    for option, value in (("width", 200), ("max_columns", 50), ("max_colwidth", 80)):
        pandas.set_option("display." + option, value)


def used() -> "tuple[int, int]":
    """Returns the nanoseconds of processor time and the most bytes of memory, ours and our ended children's."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    seconds = sum(each.ru_utime + each.ru_stime for each in both)
    return int(seconds * 1e9), max(each.ru_maxrss for each in both) * (1 if sys.platform == "darwin" else 1024)


def adopt(request: boot.Message) -> str:
    """Adds new packages. If one would replace a module that is in use, it returns that module's name instead."""
    import gb_packages

    conflict = gb_packages.replaced_module(request.values("packages"))
    if not conflict:
        gb_python.set_variables(request)
        gb_packages.extend(request.values("packages"))
    return conflict


def module_files() -> "list[tuple[str, str]]":
    """Leaves out lazy modules, which a look would load."""
    modules = [(name, vars(each)) for name, each in list(sys.modules.items()) if type(each) is type(sys)]
    return [(name, names.get("__file__") or "") for name, names in modules]


class Sources:
    """Notices when a module's file changes after it was imported, which Python would pass over."""

    def __init__(self) -> None:
        self.stamps: dict[str, object] = {}
        for _, file in module_files():  # Some may have been preloaded.
            self.remember(file)
        loader = gb_python.importlib.SourceFileLoader
        get_stats = loader.path_stats

        def path_stats(loader: object, path: str) -> object:
            self.remember(path)
            return get_stats(loader, path)

        loader.path_stats = path_stats  # Each import and reload of a source file calls it.

    def remember(self, path: str) -> None:
        if path.endswith(".py") and "-packages" not in path and not path.startswith(os.path.dirname(os.__file__)):
            self.stamps[path] = self.stamp(path)

    def stamp(self, path: str) -> object:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def report_changes(self) -> None:
        changed = [path for path, stamp in list(self.stamps.items()) if self.stamp(path) != stamp]
        for path in changed:
            self.remember(path)
        if stale := changed and [name for name, file in module_files() if file in changed]:
            link.report(
                "note",
                f"{', '.join(stale[:5])} changed on disk after being imported, and the old code is still in use; "
                "call importlib.reload on it, or call again with reset: true",
            )


class Interpreter:
    def __init__(self, names: "dict[str, Any]") -> None:
        self.names = names
        self.sources = Sources()
        self.definitions = gb_workers.Definitions(names)
        gb_python.ImportHooks().add("multiprocessing.spawn", self.definitions.share)
        self.pid = os.getpid()
        self.cells = 0
        # One loop serves every cell, so that a client or a task that one has made still works in the next.
        self.loop: AbstractEventLoop | None = None
        # An interrupt that comes late must not strike between cells, so this is in force only within one.
        self.on_interrupt = _signal.signal(_signal.SIGINT, lambda *_: None)
        # With no file to name, multiprocessing does not run a cell again in its workers.
        del names["__file__"]

    def serve(self, request: boot.Message) -> None:
        """Never returns."""
        while True:
            cpu_before, _ = used()
            conflict = adopt(request) if "changed" in request.fields else ""
            code = 0 if conflict else self.run(request.source.decode(errors="replace").removeprefix("\ufeff"))
            if os.getpid() != self.pid:
                os._exit(code)  # The cell forked, and this is the child.
            self.sources.report_changes()
            cpu, memory = used()
            link.report("done", code, cpu - cpu_before, memory, conflict)
            request = boot.Message()

    def run(self, source: str) -> int:
        try:
            try:
                _signal.signal(_signal.SIGINT, self.on_interrupt or _signal.SIG_DFL)
                link.report("started")
                self.execute(source)
            finally:
                self.on_interrupt = _signal.signal(_signal.SIGINT, lambda *_: None)
            code = 0
        except SystemExit as error:
            if not isinstance(error.code, (int, type(None))):
                print(error.code, file=sys.stderr)
            elif error.code:
                print(f"SystemExit: {error.code}", file=sys.stderr)
            code = int(error.code not in (None, 0))
        except BaseException as error:
            import gb_failure

            gb_failure.print_caught(error)
            code = 1
        if "gb_figures" in boot.modules:
            import gb_figures

            gb_figures.end_cell()
        return code

    def execute(self, source: str) -> None:
        self.cells += 1
        name = f"<cell {self.cells}>"
        linecache.cache[name] = (len(source), None, [line + "\n" for line in source.split("\n")], name)
        tree = compile(source, name, "exec", _ast.PyCF_ONLY_AST | AWAIT, dont_inherit=True)
        last = compile("None", name, "eval")
        if tree.body and isinstance(tree.body[-1], _ast.Expr) and not source.rstrip().endswith(";"):
            last = compile(_ast.Expression(tree.body.pop().value), name, "eval", AWAIT, dont_inherit=True)
        futures = [each for each in tree.body if getattr(each, "module", "") == "__future__"]
        self.definitions.trace(tree, name, futures)
        body = compile(tree, name, "exec", AWAIT, dont_inherit=True)
        if (body.co_flags | last.co_flags) & IS_COROUTINE:
            value = self.run_in_loop(body, last)
        else:
            exec(body, self.names)
            value = eval(last, self.names)
        if value is not None:
            sys.displayhook(value)

    def run_in_loop(self, *parts: "CodeType") -> object:
        """Returns the last part's value. One that awaits nothing runs in the loop too, since it may make a task."""
        import asyncio
        import contextvars

        # A task has a copy of the context, but what a cell sets there, such as decimal's precision, must last.
        variables: dict[contextvars.ContextVar[Any], Any] = {}

        async def cell() -> object:
            try:
                for part in parts:
                    value = eval(part, self.names)
                    if part.co_flags & IS_COROUTINE:
                        value = await value
                return value
            finally:
                variables.update(contextvars.copy_context())

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        task = self.loop.create_task(cell())
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()  # After an interrupt it would otherwise go on in the next cell that awaits.
            for variable, value in variables.items():
                variable.set(value)
