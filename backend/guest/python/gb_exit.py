"""Makes the end of a Python program cheap, without changing what the program can observe of it."""

import _weakref
import atexit
import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# The status with which the interpreter is about to exit, unless it has an exception to report.
status: "int | None" = None
# In a fork of a template: the C library's exit, and the modules that the template loaded.
c_exit: "Callable[[int], object] | None" = None
template_modules: "frozenset[str]" = frozenset()

registered = False


def register() -> None:
    """Comes before anything is imported for the program: the first handler to be registered is the last to run."""
    global registered
    if not registered:
        atexit.register(finish)
        registered = True


def has_finalizers() -> bool:
    """Reports whether the program has left an object that has something to do as it dies, such as an open file."""
    young = gc.get_objects()
    mortal = {kind for kind in set(map(type, young)) if hasattr(kind, "__del__")}
    file = sys.modules["_io"]._IOBase
    try:
        return bool(mortal) and not all(isinstance(it, file) and it.closed for it in young if type(it) in mortal)
    except ValueError:
        return True  # It is a file object that was detached.


def flush() -> bool:
    try:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            stream.flush()  # type: ignore[union-attr]
    except Exception:
        return False
    return True


def own_modules() -> "list[str] | None":
    """Returns the modules that the program has imported, last first, unless it has moved or removed the template's."""
    names = []
    for name in reversed(sys.modules):
        if name in template_modules:
            break
        names.append(name)
    return names if len(sys.modules) == len(names) + len(template_modules) else None


def free_modules(names: "list[str]") -> None:
    """Frees what the program's modules hold, which lets an extension's objects close their files.

    It takes Python's own steps, which libraries' callbacks count on: first let go of the modules, and then set the
    globals of those that survive to None.
    """
    main = vars(sys.modules.pop("__main__", type(sys)("")))
    own = [name for name in names if name.partition(".")[0] not in template_modules]
    modules = [_weakref.ref(it) for it in map(sys.modules.pop, own) if type(it) is type(sys)]
    blank(main)
    gc.collect()
    survivors = [module for module in (reference() for reference in modules) if module is not None]
    for module in survivors:
        if vars(module).get("__name__") in own:
            blank(vars(module))
    if survivors:
        gc.collect()


def blank(names: "dict[str, object]") -> None:
    for name in list(names):
        if name != "__builtins__":
            names[name] = None


def hasten() -> None:
    """Finishes now in a fork, if Python would do nothing first but free our frames and code, which copies pages."""
    if c_exit and "threading" not in sys.modules and atexit._ncallbacks() == 1:
        atexit.unregister(finish)
        finish()


def finish() -> None:
    """Runs when the program's threads and atexit handlers have ended."""
    if has_finalizers():
        gc.unfreeze()  # A frozen object that refers to it would keep it from being finalized.
    elif c_exit and status is not None and len(sys._current_frames()) == 1:
        # All that Python has left to do is to take the template's modules apart, which would copy every page of them.
        if (names := own_modules()) is not None and flush():
            free_modules(names)
            flush()
            c_exit(status)
