"""Does once, in a template, what each sandbox that is forked from it would otherwise do for itself.

The modules that are imported here must learn nothing of their sandbox until one of their functions is called.
"""

import _socket
import ctypes
import gc
import marshal
import os
import sys

import gb_boot as boot
import gb_buffer  # noqa: F401
import gb_exit
import gb_judge  # noqa: F401
import gb_preload
import gb_program
import gb_python
import gb_reaper

# The backend's code. It is compiled apart, and kept, because a fork has to copy each page on which it frees something.
CODE = compile(boot.settings.fields["template"], "<template>", "exec")


def compile_modules() -> None:
    for name, source in boot.settings.fields.items():
        if name.startswith("gb_") and name not in boot.compiled:
            boot.compiled[name] = marshal.dumps(compile(source, "<string>", "exec"))


def serve() -> None:
    """Returns once in each fork."""
    os.close(boot.REQUESTS)
    # In place of a pipe for reports, a template has the socket on which its forks greet their guest.
    guest = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, boot.REPORTS)
    compile_modules()
    gb_program.clear_the_way()
    if "preload" in boot.settings.fields:
        gb_preload.import_all()  # A module that fails is tried again in each fork, which reports why.
    gb_program.inherited_modules = gb_exit.template_modules = frozenset(sys.modules)
    gb_exit.c_exit = ctypes.PyDLL(None).exit
    gc.collect()  # What is frozen is never collected.
    gb_python.after_preload()
    exec(CODE, {"__name__": "template", "GUEST": boot.REPORTS})
    gb_reaper.serve(guest)
    # Python reseeds its own generator in every fork. numpy leaves that to us.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
