"""Adds folders of installed packages to the interpreter."""

import os
import sys


def add_sites(packages: "list[str]") -> None:
    """Carries out the packages' .pth files, which Python ignores in a folder on PYTHONPATH."""
    import site

    for folder in packages:
        site.addsitedir(folder)


def replaced_module(packages: "list[str]") -> str:
    """Returns a module that has been imported, and of which the packages have another version."""
    present = {name.lower() for folder in sys.path if os.path.isdir(folder) for name in os.listdir(folder)}
    for folder in set(packages) - set(sys.path):
        for release in os.listdir(folder):
            if release.endswith(".dist-info") and release.lower() not in present:
                with open(os.path.join(folder, release, "RECORD"), encoding="utf-8") as record:
                    tops = {line.partition(",")[0].partition("/")[0].partition(".")[0] for line in record}
                # A namespace package has no file, and takes in more folders as they come.
                for name in tops:
                    if getattr(sys.modules.get(name), "__file__", None):
                        return name
    return ""


def extend(packages: "list[str]") -> None:
    """Adds what is on PYTHONPATH by now to an interpreter that is running, ahead of what it has."""
    import importlib

    ahead = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:] = dict.fromkeys([*sys.path[:1], *ahead, *sys.path])
    add_sites(packages)
    importlib.invalidate_caches()
