"""Preloads from the Environment that the request is expected to have.

That runs code from the workspace or a package before any call answers for it. So the supervisor first turns deaf to
the program's process: until the request comes, every system call that can change a file stays stopped (see gb_filter),
no connection is accepted, and no output is read. Whatever was waiting then becomes part of that run.
"""

import os
import sys
import time

import gb_boot as boot
import gb_channel as channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_supervisor import Supervisor

EXPECTED = boot.settings.get("GLOVEBOX_GUEST_EXPECTED", "")
PR_SET_DUMPABLE = 4
ADD_DESCRIPTOR = 0x40182103  # SECCOMP_IOCTL_NOTIF_ADDFD

# What the preloaded modules came from: each file's identity, and the entries of each folder on sys.path.
files: "dict[str, tuple[int, int]]" = {}
folders: "dict[str, set[str]]" = {}


def shield_supervisor() -> bool:
    """Keeps other processes of our user from tracing us, and from taking our descriptors."""
    import _ctypes

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    prctl = Function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))  # type: ignore[arg-type]
    return bool(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0)


def restrain(supervisor: "Supervisor") -> None:
    """Tells the program's process whether it may go ahead. If so, it holds that process until the request comes."""
    import select

    import gb_hello
    import gb_loop as loop
    import gb_watch

    safe = supervisor.request is None and b"watched=1" in supervisor.facts and shield_supervisor()
    os.write(supervisor.descriptors[channel.REQUESTS], b"y" if safe else b"n")
    if not safe:
        return
    if supervisor.unanswered_hello is not None:
        gb_hello.answer(supervisor.unanswered_hello, supervisor.facts)
        supervisor.unanswered_hello = None
    loop.frames[b"H"] = lambda _, paths: gb_hello.answer(paths, supervisor.facts)
    gb_watch.load()
    poll = select.poll()
    poll.register(0, select.POLLIN)
    poll.register(gb_watch.listener, select.POLLIN)
    while supervisor.request is None:
        events = dict(poll.poll())
        if 0 in events:
            loop.dispatch_frames()
        elif events[gb_watch.listener] & select.POLLIN:
            hold_call(gb_watch.listener)
        else:
            poll.unregister(gb_watch.listener)  # The program's process has ended.


def hold_call(listener: int) -> None:
    """Keeps a stopped call for the run, unless it opens /dev/null, as importing pandas does.

    That one is answered with a descriptor of ours. If it went on, another thread could change its path first.
    """
    import _struct
    import fcntl

    import gb_stopped as stopped
    import gb_writes

    try:
        call = stopped.Call(listener, stopped.receive(listener))
    except OSError:
        return
    try:
        if call.name == "openat" and call.read(call.arguments[1], 10) == b"/dev/null\0":
            with open(os.devnull, "r+b", buffering=0) as null:
                request = _struct.pack("QIIII", call.id, 0, null.fileno(), 0, call.arguments[2] & os.O_CLOEXEC)
                number = fcntl.ioctl(listener, ADD_DESCRIPTOR, bytearray(request))
            fcntl.ioctl(listener, stopped.SEND, stopped.RESPONSE.pack(call.id, number, 0, 0))
            return
    except OSError:
        pass  # Linux before 5.9 cannot add a descriptor.
    gb_writes.held.append(call)


def relaunch_if_restrained() -> None:
    """Becomes the expected environment's interpreter, with the role "early", if the supervisor agrees."""
    import gb_link as link
    import gb_relaunch
    import gb_venv

    null = os.open(os.devnull, os.O_RDWR)  # Opening it for writing would be stopped later.
    link.report(b"e", "")
    if os.read(channel.REQUESTS, 1) != b"y":
        os.close(null)
        return
    os.set_inheritable(null, True)
    boot.settings["GLOVEBOX_GUEST_EARLY"] = f"{null} {time.time_ns()}"
    gb_relaunch.relaunch(gb_venv.activate(EXPECTED, os.environ, lambda note: None), "early", os.environ)


def identity(path: str) -> "tuple[int, int]":
    try:
        stat = os.stat(path)
    except OSError:
        return 0, 0
    return stat.st_ino, stat.st_ctime_ns


def entries(folder: str) -> "set[str]":
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def preload() -> None:
    """Imports the modules, and notes what they came from."""
    import gb_preload
    import gb_venv

    # An entry of the package cache never changes.
    fixed = tuple(folder + os.sep for folder in gb_venv.paths(EXPECTED, "packages"))
    gb_venv.add_sites(EXPECTED)
    folders.update((folder, entries(folder)) for folder in sys.path if not (folder + os.sep).startswith(fixed))
    gb_preload.import_all(int(boot.settings["GLOVEBOX_GUEST_EARLY"].split()[0]))
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))

    paths = [os.path.join(venv, name) for venv in gb_venv.paths(EXPECTED, "venv") for name in ("pyvenv.cfg", "bin")]
    paths += [os.path.join(folder, name) for folder in folders for name in folders[folder] if name.endswith(".pth")]
    for module in [module for module in sys.modules.values() if issubclass(type(module), type(sys))]:
        # This way of asking does not wake a module that loads lazily.
        path = object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(path, str) and not path.startswith(fixed):
            paths.append(path)
    files.update((path, identity(path)) for path in paths)


def is_current(environment: str, leading: "list[str]") -> bool:
    """Reports whether an interpreter that started at this moment would import what this one has."""
    import gb_preload

    started = int(boot.settings["GLOVEBOX_GUEST_EARLY"].split()[1])
    if environment != EXPECTED or any(identity(path) != was or was[1] >= started for path, was in files.items()):
        return False
    loaded = gb_preload.preloaded | {"sitecustomize", "usercustomize"}
    for folder, before in folders.items():
        for name in entries(folder) ^ before:
            if name.endswith((".pth", ".dist-info", ".egg-info")) or name.partition(".")[0] in loaded:
                return False
    return not any(gb_preload.has_module(folder, gb_preload.preloaded) for folder in leading)
