"""Imports modules before the request comes, and tells whether an interpreter that started later would differ."""

import os
import sys

import gb_boot as boot

preloaded: "set[str]" = set()
# In an environment, which programs can change: the identity of each file that was imported, and the entries of each
# folder on sys.path.
files: "dict[str, tuple[int, int]]" = {}
folders: "dict[str, set[str]]" = {}


def import_all() -> str:
    """Imports the modules in silence, and returns why one failed, if any did."""
    names = boot.settings.values("preload")
    if preloaded and all(name in sys.modules for name in names):
        return ""  # A template has done it.
    changeable = "started" in boot.settings.fields
    # An entry of the package cache never changes.
    fixed = tuple(folder + os.sep for folder in boot.settings.values("packages"))
    if changeable:
        folders.update((folder, entries(folder)) for folder in sys.path if not (folder + os.sep).startswith(fixed))
    # A write would have to wait for the request.
    no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    saved, failure = {fd: os.dup(fd) for fd in (0, 1, 2)}, ""
    null = os.open(os.devnull, os.O_RDWR)
    for fd in saved:
        os.dup2(null, fd)
    os.close(null)
    for name in names:
        try:
            __import__(name)
        except BaseException as error:
            failure = f"{name}: {error!r}"[:300]
    for fd, copy in saved.items():
        os.dup2(copy, fd)
        os.close(copy)
    sys.dont_write_bytecode = no_bytecode
    preloaded.update(name.partition(".")[0] for name in sys.modules.keys() - boot.startup_modules)
    if changeable:
        files.update((path, identity(path)) for path in sources() if not path.startswith(fixed))
    return failure


def sources() -> "list[str]":
    """Returns the files that have made this interpreter what it is."""
    paths = [os.path.join(sys.prefix, name) for name in ("pyvenv.cfg", "bin")]
    paths += [os.path.join(folder, name) for folder in folders for name in folders[folder] if name.endswith(".pth")]
    for module in [module for module in sys.modules.values() if issubclass(type(module), type(sys))]:
        # This way of asking does not wake a module that loads lazily.
        path = object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(path, str):
            paths.append(path)
    return paths


def identity(path: str) -> "tuple[int, int]":
    try:
        stat = os.stat(path)
    except OSError:
        return 0, 0
    return stat.st_ino, stat.st_ctime_ns


def entries(folder: str) -> "set[str]":
    try:
        return set(os.listdir(folder or "."))
    except OSError:
        return set()


def has_module(folder: str, names: "set[str]") -> bool:
    return any(
        entry.endswith((".py", ".pyc", ".so")) or os.path.exists(os.path.join(folder, entry, "__init__.py"))
        for entry in entries(folder)
        if entry.partition(".")[0] in names
    )


def catch_up(leading: "list[str]") -> bool:
    """Puts all of PYTHONPATH on sys.path, unless an interpreter that started now would have imported other code."""
    started = int(boot.settings.fields.get("started", 0))
    if any(identity(path) != was or was[1] >= started for path, was in files.items()):
        return False
    loaded = preloaded | {"sitecustomize", "usercustomize"}
    for folder, before in folders.items():
        for name in entries(folder) ^ before:
            if name.endswith((".pth", ".dist-info", ".egg-info")) or name.partition(".")[0] in loaded:
                return False
    search = os.environ.get("PYTHONPATH")
    paths = [os.path.abspath(folder) for folder in search.split(os.pathsep)] if search else []
    added = set(paths) - set(boot.settings.values("searched"))
    if any(has_module(folder, loaded) for folder in added):
        return False
    if preloaded and any(has_module(folder, preloaded) for folder in leading):
        return False
    if added:
        sys.path[:] = dict.fromkeys([*(path for path in paths if path in added or path in sys.path), *sys.path])
    return True
