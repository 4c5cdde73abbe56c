"""Runs the program as `python -X utf8 -u -` would."""

import atexit
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from gb_boot import Loader

    loader = Loader()

source = b""
private = fonts = ""


def helper(name: str) -> "Any":
    """Loads a module of the guest without leaving it where the program could see it."""
    module = type(sys)(name)
    vars(module)["program"] = this
    loader.exec_module(module)
    return module


def keep(name: str, data: bytes) -> str:
    """Puts a file in the private folder, whole or not at all."""
    os.makedirs(private, 0o700, exist_ok=True)
    path, partial = os.path.join(private, name), os.path.join(private, os.urandom(8).hex())
    with open(partial, "wb") as file:
        file.write(data)
    os.replace(partial, path)
    return path


def show_source(linecache: "Any") -> None:
    if b"coding" in b"".join(source[:400].split(b"\n")[:2]):
        text = sys.modules["_frozen_importlib_external"].decode_source(source)
    else:
        text = source.decode(errors="replace").removeprefix("\ufeff").replace("\r\n", "\n")
    linecache.cache.pop("<string>", None)
    linecache.cache["<stdin>"] = (len(text), None, [line + "\n" for line in text.split("\n")], "<stdin>")


def share_source(spawn: "Any") -> None:
    """Gives spawn and forkserver workers a file from which to import the main module."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> "dict[str, object]":
        data: dict[str, object] = prepare(name)
        if str(data.get("init_main_from_path")).endswith("<stdin>"):
            data["init_main_from_path"] = keep("program.py", source)
        return data

    spawn.get_preparation_data = get_preparation_data


class Hooks:
    """Adjusts a few modules once the program imports them, so that no other program pays."""

    pending: "dict[str, Callable[[Any], None]]" = {
        "linecache": show_source,
        "multiprocessing.spawn": share_source,
        "matplotlib": lambda matplotlib: helper("gb_fonts").start(matplotlib),
        "matplotlib.font_manager": lambda module: helper("gb_fonts").finish(module),
        "matplotlib.pyplot": lambda pyplot: helper("gb_figures").capture(pyplot),
    }

    def apply(self, name: str) -> None:
        try:
            self.pending.pop(name)(sys.modules[name])
        except Exception:
            pass  # The workspace may have a module of its own by that name.

    def find_spec(self, name: str, path: "Any", target: object = None) -> object:
        if name not in self.pending:
            return None
        spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
        if spec and hasattr(spec.loader, "get_filename"):
            execute = spec.loader.exec_module

            def exec_module(module: object) -> None:
                execute(module)
                self.apply(name)

            spec.loader.exec_module = exec_module
        return spec

    def invalidate_caches(self) -> None:
        pass


def preload(names: "list[str]") -> None:
    """Imports modules in silence, and tells the supervisor what is now loaded."""
    saved, failure = [os.dup(1), os.dup(2)], ""
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), 1)
        os.dup2(null.fileno(), 2)
    for name in names:
        try:
            __import__(name)
        except BaseException as error:
            failure = f"{name}: {error!r}"[:300]
    for number, fd in enumerate(saved, 1):
        os.dup2(fd, number)
        os.close(fd)
    loaded = {name.partition(".")[0] for name in sys.modules.keys() - loader.baseline}
    sys.stdout.buffer.write(f"{failure}\0{' '.join(loaded)}\0".encode(errors="replace"))


def thaw() -> None:
    """Lets shutdown collect everything if the program left something to finalize.

    A frozen object that refers to it would keep an open file from being flushed.
    """
    young = gc.get_objects()
    mortal = {kind for kind in set(map(type, young)) if hasattr(kind, "__del__")}
    file = sys.modules["_io"]._IOBase
    try:
        if not mortal or all(isinstance(each, file) and each.closed for each in young if type(each) in mortal):
            return
    except ValueError:
        pass  # A file object that was detached.
    gc.unfreeze()


def prepare() -> "dict[str, object]":
    """Waits for the request, and returns the program's globals."""
    global source, private, fonts
    for name in sys.modules.keys() - loader.baseline:
        if sys.argv[1] == "supervise" or name.startswith("gb_"):
            del sys.modules[name]
    sys.meta_path.remove(loader)  # type: ignore[arg-type]
    atexit.register(thaw)
    if sys.argv[3:]:
        preload(sys.argv[3:])
    compile("0", "", "exec")  # The first call builds every class of the syntax tree.
    # Shutdown would otherwise walk, and so copy, everything that is loaded by now.
    gc.freeze()
    main = type(sys)("__main__")
    vars(main).update((k, v) for k, v in vars(sys.modules["__main__"]).items() if k.startswith("__"))
    vars(main).update(__file__="<stdin>", __cached__=None)

    with open(0, "rb", closefd=False) as stdin:
        head, _, source = stdin.read().partition(b"\0\0")
    if not head:
        os._exit(0)
    private, *rest = os.fsdecode(head).split("\0")
    fields = dict(field.split("=", 1) for field in rest)
    fonts = fields.get("fonts", "")
    if "ca" in fields:
        helper("gb_trust").trust(fields["ca"].encode())
    if "packages" in fields:
        __import__("site").addsitedir(fields["packages"])
    hooks = Hooks()
    for name in [name for name in hooks.pending if name in sys.modules]:
        hooks.apply(name)
    sys.meta_path.insert(0, hooks)  # type: ignore[arg-type]
    sys.argv[:] = ["-"]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[1:] = ["-X", "utf8", "-u", "-"]
    sys.path.insert(0, "")
    sys.modules["__main__"] = main
    os.chdir(fields["workdir"])
    return vars(main)


def run() -> None:
    pid = os.getpid()
    try:
        names = prepare()
        exec(compile(source, "<stdin>", "exec", dont_inherit=True), names)
    except BaseException as error:
        if not isinstance(error, SystemExit) or (error.code and error.__context__):
            try:
                helper("gb_failure").explain(error, os.getpid() == pid)
            except Exception:
                pass  # Out of memory or disk: the interpreter's own report will do.
        raise


this = sys.modules[__name__]
