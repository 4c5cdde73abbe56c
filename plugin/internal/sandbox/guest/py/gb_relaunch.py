"""Replaces the program's process with a new interpreter, which asks the supervisor for the request again."""

import os
import sys

import gb_boot as boot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# No value of these can make a starting interpreter run code from the workspace.
HARMLESS = (
    "LANG", "LC_", "MALLOC_", "PYTHONHASHSEED", "PYTHONDONTWRITEBYTECODE", "PYTHONIOENCODING", "PYTHONOPTIMIZE",
    "PYTHONDEVMODE", "PYTHONFAULTHANDLER", "PYTHONNOUSERSITE", "PYTHONINTMAXSTRDIGITS", "PYTHONBREAKPOINT",
)  # fmt: skip


def command(python: str, role: str) -> "list[str]":
    """With the role "wait" the interpreter starts from the beginning. With "run" its process is already set up.

    With "early" it preloads as gb_early says, and writes no bytecode meanwhile, since a write would stop it.
    """
    options = ["-X", "utf8", "-u", *(["-B"] if role == "early" else [])]
    return [python, *options, "-c", boot.settings["GLOVEBOX_GUEST_GB_BOOT"], role, "direct", *boot.preload]


def relaunch(python: str, role: str, env: "Mapping[str, str]") -> None:
    try:
        os.execve(python, command(python, role), {**env, **boot.settings})
    except OSError as error:
        os.write(2, os.fsencode(f"glovebox: cannot run {python}: {error.strerror}\n"))
    os._exit(126)


def relaunch_if_harmless(variables: "dict[str, str]") -> None:
    """Starts again with these variables at once, if that is safe, so that the request need not wait for it."""
    if all(name.startswith(HARMLESS) for name in variables):
        relaunch(sys.executable, "wait", {**os.environ, **variables})
