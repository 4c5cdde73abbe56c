"""What the interpreter is started with. It loads the other modules, each when it is first imported."""

import builtins
import marshal
import os
import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("glovebox needs Python 3.9 or later; this is " + sys.version.split()[0])
if sys.path[0] == "":
    del sys.path[0]

OURS = ("GLOVEBOX_GUEST_", "GLOVEBOX_ENV_", "GLOVEBOX_COUNTERS", "GLOVEBOX_SEAL")

# The variables that are addressed to the guest. Programs do not inherit them.
settings = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(OURS)}
# The role is "supervise", or for a new interpreter in the program's process "wait" or "run".
role, network, *preload = sys.argv[1:]
startup_modules = frozenset(sys.modules)
# Our modules stay out of sys.modules, where a program would see them.
modules = {"gb_boot": sys.modules[__name__]}


def read_compiled() -> "dict[str, bytes]":
    """Returns our modules' bytecode, if the backend has made it for this version of Python."""
    if "GLOVEBOX_GUEST_COMPILED" not in settings:
        return {}
    with open(settings["GLOVEBOX_GUEST_COMPILED"], "rb") as file:
        tag, code = marshal.load(file)
        if tag == sys.implementation.cache_tag:
            return dict(code)
        settings.update(marshal.load(file))  # These are the sources.
        return {}


compiled = read_compiled()


def import_module(name: str, *args: object, **kwargs: object) -> object:
    """Serves the import statements of our own modules."""
    if not name.startswith("gb_"):
        return __import__(name, *args, **kwargs)  # type: ignore[arg-type]
    if name not in modules:
        module = type(sys)(name)
        vars(module)["__builtins__"] = our_builtins
        key = "GLOVEBOX_GUEST_" + name.upper()
        exec(marshal.loads(compiled[key]) if key in compiled else settings[key], vars(module))
        modules[name] = module
    return modules[name]


our_builtins = {**vars(builtins), "__import__": import_module}

if "GLOVEBOX_GUEST_TEMPLATE" in settings:
    vars(import_module("gb_template"))["serve"]()
if role == "supervise":
    # This returns only in the process that is to run the program.
    vars(import_module("gb_start" if hasattr(os, "fork") else "gb_threaded"))["start"]()
vars(import_module("gb_program"))["run"]()
