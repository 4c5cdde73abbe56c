"""Does once, in a template, what each sandbox that is forked from it would otherwise do for itself.

The modules that are imported here must learn nothing of their sandbox until one of their functions is called.
"""

import gc
import marshal
import os
import sys
import time

import gb_boot as boot
import gb_buffer  # noqa: F401
import gb_environment as environment
import gb_exit
import gb_input  # noqa: F401
import gb_preload
import gb_program
import gb_python
import gb_start  # noqa: F401
import gb_supervisor  # noqa: F401
import gb_trial  # noqa: F401

# The backend's code. It is compiled apart, and kept, because a fork has to copy each page on which it frees something.
CODE = compile(boot.settings.pop("GLOVEBOX_GUEST_TEMPLATE"), "<template>", "exec")


def compile_modules() -> None:
    for key, source in boot.settings.items():
        if key.startswith("GLOVEBOX_GUEST_GB_") and key not in boot.compiled:
            boot.compiled[key] = marshal.dumps(compile(source, "<string>", "exec"))


def prepare_to_watch() -> None:
    import gb_filter
    import gb_refusals  # noqa: F401
    import gb_watch  # noqa: F401

    gb_filter.prepared = gb_filter.prepare()


def preload() -> None:
    """Imports the modules under the program's variables, which the supervisor must not keep.

    A module that fails is tried again in the program's process, which reports why.
    """
    ours = dict(os.environ)
    environment.apply(os.environ)
    environment.set_zone()
    given = dict(os.environ)
    gb_preload.import_all(os.open(os.devnull, os.O_RDWR))
    # Some modules set a variable for the sake of a library that is loaded later.
    environment.variables.update(os.environ.items() - given.items())
    os.environ.clear()
    os.environ.update(ours)
    time.tzset()


def serve() -> None:
    """Returns once in each fork."""
    compile_modules()
    if "GLOVEBOX_GUEST_WATCH" in boot.settings:
        prepare_to_watch()
    gb_program.clear_the_way()
    # A program that needs other variables or another environment gets a new interpreter, which preloads for itself.
    if boot.preload and not environment.unheeded() and "GLOVEBOX_GUEST_EXPECTED" not in boot.settings:
        preload()
    gb_program.inherited_modules = gb_exit.template_modules = frozenset(sys.modules)
    import ctypes

    gb_exit.c_exit = ctypes.PyDLL(None).exit
    gc.collect()  # What is frozen is never collected.
    gb_python.after_preload()
    exec(CODE, {"__name__": "template"})
    # Python reseeds its own generator in every fork. numpy leaves that to us.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
