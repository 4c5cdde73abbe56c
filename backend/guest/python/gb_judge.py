"""Runs tests against a submission that is in another sandbox, and reports to the host a line at a time.

It starts in a folder that has config.json, tests/, and work/, whose files it shares with the submission.
"""

from __future__ import annotations

import _socket
import builtins
import os
import sys

import gb_exit
import gb_proxy as proxy
import gb_runners
import gb_submission
from gb_peer import CHANNEL, Peer, scan
from gb_report import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ALIASES = {"np": "numpy", "pd": "pandas"}
# A test's built-in names are a copy, which would miss its patches of these.
PATCHED = ("input", "print", "open")
# These import on their caller's behalf.
IMPORTERS = ("importlib", "_frozen_importlib", "pkgutil", "unittest.mock", "_pytest.monkeypatch", "_pytest.outcomes")


class Judge(Peer):
    is_judge = True

    def __init__(self, report: Report, in_order: bool) -> None:
        super().__init__()
        self.report, self.in_order = report, in_order
        self.own = (sys.stdout, sys.stderr, sys.stdin, input, print)
        # code is the proxy for the module of the call's code, once a test has needed it.
        self.code: Any = None
        self.removed: set[str] = set()
        self.sent_state: tuple[Any, ...] = ()
        self.variables: Any = os.environ._data  # type: ignore[attr-defined]
        self.sent_variables = dict(self.variables)

    def perform(self, operation: str, target: Any, *args: Any) -> Any:
        """Lets the submission use only what the test has passed to it, and only its public methods."""
        if self.codec.numbers.get(id(target)) not in self.codec.exported:
            raise TypeError("the test has not handed that over")
        if operation not in ("getattr", "setattr", "delattr", "dir", "await"):
            return super().perform(operation, target, *args)
        name = str(args[0]) if args else operation
        if operation == "getattr" and is_public(target, name):
            return getattr(target, name)
        if operation != "getattr" or name[:1] != "_" and name in dir(target):
            self.notes[f"the submission can call a test's object, but not reach its attribute {name[:40]}"] = True
        raise AttributeError(f"{name} of a test's object is out of the submission's reach")

    def export_state(self) -> Any:
        now = (sys.stdout, sys.stderr, sys.stdin, builtins.input, builtins.print, os.getcwd(), *sys.argv[1:])
        if now == self.sent_state and self.variables == self.sent_variables:
            return None
        changed = {os.fsdecode(name) for name, _ in self.variables.items() ^ self.sent_variables.items()}
        self.sent_state, self.sent_variables = now, dict(self.variables)
        stdout, stderr, *others = (None if it is own else it for it, own in zip(now, self.own))
        # Only what the test has changed, and not pytest's name for the current test.
        variables = tuple((name, os.environ.get(name)) for name in changed if not name.startswith("PYTEST_"))
        folder = os.path.relpath(os.getcwd(), self.folder.root)
        captured = (stdout is not None or self.in_order, stderr is not None)
        return *captured, *others, self.folder.root, folder, now[6:], variables

    def import_state(self, state: Any) -> None:
        if type(state) is not tuple or list(map(type, state)) != [str, str]:
            raise self.disconnect("sent something that is no output")
        sys.stdout.write(state[0])
        sys.stderr.write(state[1])

    def use(self, *request: Any) -> Any:
        """Asks for one of the submission's modules or names."""
        self.report.mark_used()
        try:
            return proxy.get_attribute(*request) if len(request) > 1 else self.ask("import", *request)
        except BaseException:
            # A runner looks for names of its own, and a patch for the one that it has just removed.
            self.report.missed |= len(request) == 1 or request[1] in self.report.words - self.removed
            raise


def is_public(target: Any, name: str) -> bool:
    """Reports whether an attribute of what a test has handed over is a public method, or part of its value."""
    kinds = {kind.__name__ for kind in type(target).__mro__}
    if name == "__name__":
        return True
    if name[:1] == "_" or not kinds.isdisjoint(("module", "type", "TestCase", "frame")):
        return False
    if "NonCallableMock" in kinds:
        return not hasattr(type(target), name)
    if "tuple" in kinds or "Enum" in kinds:
        return True
    return callable(getattr(type(target), name, None))


class Module(type(sys)):  # type: ignore[misc]
    """One of the submission's modules."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return star_names(self, sys._getframe(1).f_globals)
        if name.startswith("__") or "_gb_module" not in vars(self):
            raise AttributeError(name)
        return judge.use(self._gb_module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, Module):
            super().__setattr__(name, value)
        else:
            setattr(self._gb_module, name, value)

    def __delattr__(self, name: str) -> None:
        judge.removed.add(name)
        delattr(self._gb_module, name)

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._gb_module) if type(name) is str]


def star_names(module: Module, importer: dict[str, Any]) -> list[str]:
    """Returns the names for import *: those that the tests use, unless they have them or a runner would obey them."""
    offered = set(dir(module)) & judge.report.words
    importer.update({name: own for name in offered - importer.keys() if (own := own_module(name))})
    runners = ("_", "test", "Test", "pytest", "setup", "setUp", "teardown", "tearDown", "load_tests")
    return [name for name in offered - importer.keys() - vars(builtins).keys() if not name.startswith(runners)]


def own_module(name: str) -> Any:
    """Returns our own module for a name that the tests use as one, and leave to the submission to import."""
    if name + "." not in judge.report.source:
        return None
    try:
        return __import__(ALIASES.get(name, name))
    except ImportError:
        return None


class Finder:
    """Finds the submission's modules for the tests alone, and only after every other place."""

    def __init__(self, modules: list[str]) -> None:
        self.modules = {name: name for name in modules}
        # If the tests name no module of the submission's, the first that they miss is the one that it was to be.
        self.is_unnamed = judge.report.imported.isdisjoint(modules) and judge.report.is_suite

    def find_spec(self, name: str, path: Any = None, _: Any = None) -> Any:
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(IMPORTERS):
            frame = frame.f_back
        if not frame.f_code.co_filename.startswith((judge.report.tests, "<doctest")):
            return None
        if self.is_unnamed and path is None:
            self.modules[name], self.is_unnamed = "solution" if "solution" in self.modules else name, False
        top, dot, rest = name.partition(".")
        if top not in self.modules or dot and not isinstance(sys.modules.get(top), Module):
            return None
        handle = judge.use(self.modules[top] + dot + rest)
        return sys.modules["_frozen_importlib"].ModuleSpec(name, self, loader_state=handle, is_package=True)

    def create_module(self, spec: Any) -> Module:
        module = Module(spec.name)
        object.__setattr__(module, "_gb_module", spec.loader_state)
        return module

    def exec_module(self, _: Module) -> None:
        """Does nothing, since the submission has already run the module."""


class Builtins(dict):  # type: ignore[type-arg]
    """A test's built-in names, and after them those of the submission's code."""

    def __missing__(self, name: str) -> Any:
        if name in PATCHED:
            return getattr(builtins, name)
        if (value := own_module(name)) is None:
            judge.code = judge.code or judge.use("solution")
            try:
                value = judge.use(judge.code, name)
            except AttributeError:
                raise KeyError(name) from None
        if callable(value):
            self[name] = value
        return value


def asked_builtin(source: str) -> str:
    """Returns the built-in name that a problem may ask to have defined. Only the test chooses it.

    It is the one that the test's last line hands to a function, or else the first that an assertion calls.
    """
    import ast

    tree = ast.parse(source)
    last: Any = getattr(tree.body[-1], "value", None) if tree.body else None
    passed = [arg for arg in getattr(last, "args", ()) if isinstance(arg, ast.Name)]
    checks = [node for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    calls: list[Any] = [node for check in checks[:1] for node in ast.walk(check) if isinstance(node, ast.Call)]
    called = [call.func for call in sorted(calls, key=lambda call: (call.end_lineno, call.end_col_offset))]
    name = getattr([*passed, *called, None][0], "id", "")
    return name if name in vars(builtins) else ""


def attempt(report: Report, names: dict[str, Any]) -> BaseException | None:
    try:
        exec(compile(report.source, f"{report.tests}/test", "exec", dont_inherit=True), names)
    except BaseException as error:
        return error
    return None


def run_test(report: Report, names: dict[str, Any]) -> None:
    """Runs the one file that is a call's test."""
    monitor = gb_runners.RunnerMonitor(report, run_examples if report.peer else None)
    error = attempt(report, names)
    is_sound = not isinstance(error, (ImportError, SyntaxError)) and (error is not None or not report.checks_output)
    # Only a test that would otherwise check nothing lets the submission replace a built-in name.
    if not report.used and is_sound and (asked := asked_builtin(report.source)):
        try:
            names["__builtins__"][asked] = judge.use(judge.use("solution"), asked)
            error = attempt(report, names)
        except BaseException:
            report.used = False
    if isinstance(error, SystemExit):
        is_its_own = "_gb_crossed" not in vars(error) if report.peer else monitor.ran()
        error = None if monitor.failed() or is_its_own and error.code in (0, None) else error
    if error is None:
        monitor.conclude(names)
    else:
        report.case("", "failed", error, names)


judge: Any


def main() -> None:
    global judge
    with open("config.json", encoding="utf-8") as file:
        config = scan(file.read(), 0)[0]
    code, report = os.path.abspath("solution.py"), Report(config)
    os.makedirs("work", exist_ok=True)
    os.chdir("work")
    test = type(sys)("__main__")
    if config["isolate"]:
        if not report.words.isdisjoint(("tempfile", "tmp_path", "tmpdir", "tmp_path_factory", "tmpdir_factory")):
            os.mkdir(".tmp")
            vars(__import__("tempfile"))["tempdir"] = os.path.abspath(".tmp")
        for name in os.listdir(report.tests) if report.is_suite else ():
            if not name.endswith(".py"):
                link_to_tests(name, report.tests)
        take_channel()
        judge = report.peer = Judge(report, config["checksOutput"])
        judge.folder.known.pop(".tmp", None)
        sys.meta_path.append(Finder(config["modules"]))
        vars(test)["__builtins__"] = Builtins((name, it) for name, it in vars(builtins).items() if name not in PATCHED)
    else:
        sys.path.insert(0, os.getcwd())
        report.mark_used()
        try:
            test = gb_submission.load("solution", code) if os.path.exists(code) else test
        except BaseException as error:
            return report.case("", "failed", error)
    if report.is_suite:
        gb_runners.run_suite(report, config.get("done", []))
    else:
        test.__name__, sys.modules["__main__"] = "__main__", test
        run_test(report, vars(test))
    if config["isolate"] and gb_exit.flush():
        os._exit(0)  # Nothing that is left to do could change the report.


def take_channel() -> None:
    """Reads the host's first byte, and takes the socket that may come with it in place of the host's."""
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, CHANNEL)
    _, rights, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(4))
    channel.detach()
    for _, _, number in rights:
        os.dup2(direct := int.from_bytes(number, sys.byteorder), CHANNEL)
        os.close(direct)
        os.set_blocking(CHANNEL, True)


def link_to_tests(name: str, tests: str) -> None:
    """Lets the tests open their data by a relative path, whatever the submission has brought by that name."""
    if os.path.lexists(name):
        os.rename(name, f"../shadowed-{name}")
    os.symlink(f"{tests}/{name}", name)


def run_examples(module: Any) -> Any:
    """Has the submission run the doctests in its own docstrings, and returns its counts: failed, and attempted."""
    used = judge.report.used
    handle = module._gb_module if isinstance(module, Module) else judge.use("solution")
    failed, attempted = map(int, judge.ask("doctest", handle))
    judge.report.only_own_examples = attempted > 0 and not used
    return failed, attempted
