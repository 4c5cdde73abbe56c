"""Runs source or a module in this interpreter, as `python -X utf8 -u` would."""

import faulthandler
import gc
import os
import sys

import gb_boot as boot
import gb_habits
import gb_link as link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

STDIN = "<stdin>"
# The most frames of ours that lie under a graded program's, and must not count against its depth of recursion.
OUR_FRAMES = 25
importlib = sys.modules["_frozen_importlib_external"]
# Where modules are found that the workspace cannot have supplied.
system_path = sys.path[:]
source = b""


def show_source(linecache: "Any") -> None:
    """Lets tracebacks and inspect quote a program that has no file."""
    if b"coding" in b"".join(source[:400].split(b"\n")[:2]):
        text = importlib.decode_source(source)
    else:
        text = source.decode(errors="replace").removeprefix("\ufeff").replace("\r\n", "\n")
    linecache.cache.pop("<string>", None)
    linecache.cache[STDIN] = (len(text), None, [line + "\n" for line in text.split("\n")], STDIN)


def share_source(spawn: "Any") -> None:
    """Gives spawn and forkserver workers a file from which to import the main module."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> "dict[str, object]":
        data: dict[str, object] = prepare(name)
        if str(data.get("init_main_from_path")).endswith(STDIN):
            data["init_main_from_path"] = link.keep("program.py", source)
        return data

    spawn.get_preparation_data = get_preparation_data


def lazy_hook(module: str, function: str) -> "Callable[[Any], None]":
    """Returns a hook that loads one of our modules only when it is called."""
    return lambda imported: getattr(__import__(module), function)(imported)


class ImportHooks:
    """Adjusts a few modules once the program imports them, so that no other program pays."""

    pending: "dict[str, Callable[[Any], None]]" = {
        "linecache": show_source,
        "multiprocessing.spawn": share_source,
        "matplotlib": lazy_hook("gb_fonts", "quieten"),
        "matplotlib.font_manager": lazy_hook("gb_fonts", "add_fallback"),
        "matplotlib.pyplot": lazy_hook("gb_figures", "capture"),
        "PIL.ImageShow": lazy_hook("gb_viewers", "capture_pillow"),
    }

    def install(self) -> None:
        for name in [name for name in self.pending if name in sys.modules]:
            self.apply(name)
        sys.meta_path.insert(0, self)  # type: ignore[arg-type]

    def add(self, name: str, hook: "Callable[[Any], None]") -> None:
        self.pending[name] = hook
        if name in sys.modules:
            self.apply(name)

    def apply(self, name: str) -> None:
        try:
            self.pending.pop(name)(sys.modules[name])
        except Exception:
            pass  # The workspace may have a module of its own by that name.

    def find_spec(self, name: str, path: "Any", target: object = None) -> object:
        if name not in self.pending:
            return None
        spec = importlib.PathFinder.find_spec(name, path)
        if spec and hasattr(spec.loader, "get_filename"):
            execute = spec.loader.exec_module

            def exec_module(module: object) -> None:
                execute(module)
                self.apply(name)

            spec.loader.exec_module = exec_module
        return spec

    def invalidate_caches(self) -> None:
        pass


def after_preload() -> None:
    compile("0", "", "exec")  # The first call builds every class of the syntax tree.
    # Shutdown would otherwise walk, and so copy, everything that is loaded by now.
    gc.freeze()


def set_variables(request: boot.Message) -> None:
    """Sets those that the interpreter was not started with."""
    for entry in request.values("env"):
        name, _, value = entry.partition("=")
        os.environ[name] = value


def leading_path(request: boot.Message) -> "list[str]":
    """Returns the folders in which the program's own modules are."""
    if "module" in request.fields:
        return [os.getcwd()]
    if "file" in request.fields:
        return [os.path.dirname(os.path.realpath(request.fields["file"])), ""]
    return [""]


def make_main(request: boot.Message) -> "dict[str, Any]":
    """Replaces the main module and the command line with the program's, and returns its globals."""
    main = type(sys)("__main__")
    names = vars(main)
    names.update((key, value) for key, value in vars(sys.modules["__main__"]).items() if key.startswith("__"))
    names.update(__doc__=None, __file__=STDIN, __cached__=None)
    if "__annotations__" in names:
        names["__annotations__"] = {}
    command = ["-"]
    if module := request.fields.get("module"):
        command = ["-m", module]
    elif file := request.fields.get("file"):
        command, path = [file], os.path.abspath(file)
        names.update(__file__=path, __loader__=importlib.SourceFileLoader("__main__", path))
    sys.argv[:] = [command[0], *request.values("arg")]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[1:] = ["-X", "utf8", "-u", *command, *request.values("arg")]
    sys.modules["__main__"] = main
    return names


def deepen(stack: int) -> None:
    """Gives a graded program its whole depth of recursion, and a stack of that many bytes."""
    sys.setrecursionlimit(sys.getrecursionlimit() + OUR_FRAMES)
    if stack and sys.platform == "linux":
        import resource

        most = resource.getrlimit(resource.RLIMIT_STACK)[1]
        resource.setrlimit(resource.RLIMIT_STACK, (stack if most < 0 else min(stack, most), most))
        del sys.modules["resource"]  # The program may have a module of that name.


def run(request: boot.Message) -> None:
    global source
    source, fields = request.source, request.fields
    if "buffered" in fields:
        import gb_buffer

        gb_buffer.buffer_stdout()
    if "stack" in fields:
        deepen(int(fields["stack"]))
    if sys.platform != "win32":
        # This handler is in C, so it works where Python code cannot run. It then passes the fatal signal on.
        faulthandler.register(link.LAST_WORDS, boot.REPORTS, chain=True)
    hooks = ImportHooks()
    hooks.install()
    if "advise" in fields:
        hooks.add("plotly.io._renderers", lazy_hook("gb_viewers", "explain_plotly"))
    names = make_main(request)
    if "turn" in fields:
        import gb_repl

        hooks.add("pandas", gb_repl.widen_tables)
        sys.path[:0] = leading_path(request)
        gb_repl.Interpreter(names).serve(request)
    elif "part" in fields:
        __import__(fields["part"]).main()
    elif "module" in fields:
        import runpy

        sys.path[:0] = leading_path(request)
        runpy._run_module_as_main(fields["module"])  # type: ignore[attr-defined]  # It is what python -m calls.
    else:
        sys.path[:0] = leading_path(request)
        file, pid = names["__file__"], os.getpid()
        exec(compile(source, file, "exec", dont_inherit=True), names)
        if "advise" in fields and os.getpid() == pid:
            gb_habits.report_last_expression(source)
