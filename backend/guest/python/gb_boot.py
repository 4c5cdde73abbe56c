"""What the interpreter is started with. It loads the shim's other modules, each when it is first imported."""

import builtins
import marshal
import os
import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("glovebox needs Python 3.9 or later; this is " + sys.version.split()[0])
if sys.path[0] == "":
    del sys.path[0]
startup_modules = frozenset(sys.modules)

if sys.platform == "win32":
    import msvcrt

    REQUESTS, REPORTS = (msvcrt.open_osfhandle(int(handle), 0) for handle in sys.argv[1:3])
else:
    # Our descriptors go far above those that a program will open.
    REQUESTS, REPORTS, INPUT, CHANNEL = DESCRIPTORS = (254, 255, 253, 252)
    for given, number in zip(map(int, sys.argv[1:]), DESCRIPTORS):
        if given != number:
            os.dup2(given, number)
            os.close(given)


def read_exactly(fd: int, size: int) -> bytes:
    parts = []
    while size:
        parts.append(os.read(fd, min(size, 1 << 16)))
        if not parts[-1]:
            os._exit(0)  # The guest has gone.
        size -= len(parts[-1])
    return b"".join(parts)


class Message:
    """The guest's next message."""

    def __init__(self, fd: int = REQUESTS) -> None:
        head, _, self.source = read_exactly(fd, int(read_exactly(fd, 8), 16)).partition(b"\0\0")
        self.pairs = [field.split("=", 1) for field in os.fsdecode(head).split("\0")]
        self.fields = {key: value for key, value in self.pairs}

    def values(self, wanted: str) -> "list[str]":
        return [value for key, value in self.pairs if key == wanted]


def read_compiled() -> "dict[str, bytes]":
    """Returns our modules' bytecode, if the backend has made it for this version of Python."""
    if "compiled" not in settings.fields:
        return {}
    with open(settings.fields["compiled"], "rb") as file:
        tag, code = marshal.loads(file.read())
    return dict(code) if tag == sys.implementation.cache_tag else {}


def import_module(name: str, *args: object, **kwargs: object) -> object:
    """Serves the import statements of our own modules."""
    if not name.startswith("gb_"):
        return __import__(name, *args, **kwargs)  # type: ignore[arg-type]
    if name not in modules:
        module = type(sys)(name)
        vars(module)["__builtins__"] = our_builtins
        exec(marshal.loads(compiled[name]) if name in compiled else settings.fields[name], vars(module))
        modules[name] = module
    return modules[name]


settings = Message()
compiled = read_compiled()
# Our modules stay out of sys.modules, where a program would see them.
modules = {"gb_boot": sys.modules[__name__]}
our_builtins = {**vars(builtins), "__import__": import_module}

if "template" in settings.fields:
    vars(import_module("gb_template"))["serve"]()
vars(import_module("gb_program"))["run"]()
