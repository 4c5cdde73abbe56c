"""Imports modules before the request comes, and tells whether the program would have found others by their names."""

import os
import sys

import gb_boot as boot
import gb_environment as environment

preloaded: "set[str]" = set()


def import_all(null: int) -> str:
    """Imports the modules with stdio on null, which it closes, and returns why one failed, if any did."""
    if preloaded and all(name in sys.modules for name in boot.preload):
        os.close(null)
        return ""  # A template has done it.
    saved, failure = {fd: os.dup(fd) for fd in (0, 1, 2)}, ""
    for fd in saved:
        os.dup2(null, fd)
    os.close(null)
    for name in boot.preload:
        try:
            __import__(name)
        except BaseException as error:
            failure = f"{name}: {error!r}"[:300]
    for fd, copy in saved.items():
        os.dup2(copy, fd)
        os.close(copy)
    preloaded.update(name.partition(".")[0] for name in sys.modules.keys() - boot.startup_modules)
    return failure


def has_module(folder: str, names: "set[str]") -> bool:
    try:
        entries = [entry for entry in os.listdir(folder or ".") if entry.partition(".")[0] in names]
    except OSError:
        return False
    return any(
        entry.endswith((".py", ".pyc", ".so")) or os.path.exists(os.path.join(folder, entry, "__init__.py"))
        for entry in entries
    )


def adopt_search_path(leading: "list[str]") -> bool:
    """Puts PYTHONPATH on sys.path, unless it or a leading folder has a module that it is too late to import."""
    python_path = environment.variables.get("PYTHONPATH")
    folders = [os.path.abspath(folder) for folder in python_path.split(os.pathsep)] if python_path else []
    if any(has_module(folder, preloaded | {"sitecustomize", "usercustomize"}) for folder in folders):
        return False
    if preloaded and any(has_module(folder, preloaded) for folder in leading):
        return False
    sys.path[:0] = folders
    return True
