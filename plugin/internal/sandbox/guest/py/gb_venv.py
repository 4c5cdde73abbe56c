"""Runs the program in an Environment: a virtual environment, the project's sources and installed packages."""

import os
import sys

import gb_boot as boot
from gb_environment import variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, MutableMapping


def paths(environment: str, kind: str) -> "list[str]":
    """Returns the paths of one kind from an encoded Environment."""
    return [line[len(kind) + 1 :] for line in environment.split("\n") if line.startswith(kind + "=")]


def original(name: str, value: str) -> str:
    """Returns the value that something had before any environment, even an earlier interpreter's, was activated."""
    return boot.settings.setdefault("GLOVEBOX_GUEST_ORIGINAL_" + name, value)


def join(*folders: str) -> str:
    return os.pathsep.join(dict.fromkeys(filter(None, folders)))


def activate(environment: str, env: "MutableMapping[str, str]", note: "Callable[[str], None]") -> str:
    """Puts an Environment into env, in place of any earlier one, and returns the interpreter to run."""
    python = original("PYTHON", sys.executable)
    new = {name: original(name, env.get(name, "")) for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV")}
    for venv in paths(environment, "venv"):
        own = os.path.join(venv, "Scripts/python.exe" if os.name == "nt" else "bin/python")
        if os.access(own, os.X_OK):
            python = own
            new.update(VIRTUAL_ENV=venv, PATH=join(os.path.dirname(own), new["PATH"]))
        else:
            note(
                f"{os.path.basename(venv)} was not used: its interpreter {os.path.realpath(own)} is missing or outside"
                " the sandbox; the operator can add its installation with --read"
            )
    packages = paths(environment, "packages")
    sources = [folder for folder in paths(environment, "source") if os.path.isdir(folder)]
    new["PATH"] = join(*(os.path.join(folder, "bin") for folder in packages), new["PATH"])
    # The operator's PYTHONPATH names the project's own modules too, so it stays ahead of the packages.
    operators = variables.get("PYTHONPATH", "").split(os.pathsep)
    new["PYTHONPATH"] = join(*operators, *sources, *packages, *new["PYTHONPATH"].split(os.pathsep))
    for name, value in new.items():
        if value:
            env[name] = value
        else:
            env.pop(name, None)
    return python


def add_sites(environment: str) -> None:
    """Carries out the packages' .pth files, which Python ignores in a folder on PYTHONPATH."""
    import site

    for folder in paths(environment, "packages"):
        site.addsitedir(folder)


def replaced_module(environment: str) -> str:
    """Returns a module that has been imported, and of which the environment's packages have another version."""
    present = {name.lower() for folder in sys.path if os.path.isdir(folder) for name in os.listdir(folder)}
    for folder in set(paths(environment, "packages")) - set(sys.path):
        for release in os.listdir(folder):
            if release.endswith(".dist-info") and release.lower() not in present:
                with open(os.path.join(folder, release, "RECORD"), encoding="utf-8") as record:
                    tops = {line.partition(",")[0].partition("/")[0].partition(".")[0] for line in record}
                # A namespace package has no file, and takes in more folders as they come.
                for name in tops:
                    if getattr(sys.modules.get(name), "__file__", None):
                        return name
    return ""


def extend(environment: str) -> None:
    """Adds an environment's sources and packages to an interpreter that is running, ahead of those that it has."""
    import importlib

    activate(environment, os.environ, lambda note: None)
    ahead = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:] = dict.fromkeys([*sys.path[:1], *ahead, *sys.path])
    add_sites(environment)
    importlib.invalidate_caches()
