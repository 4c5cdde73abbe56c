"""Runs the program in a virtual environment, or with installed packages."""

import os
import sys

import gb_channel as channel
from gb_environment import prepend

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, MutableMapping


def same_version(venv: str) -> bool:
    """Reports whether packages for this interpreter suit the environment's."""
    for line in channel.read_file(os.path.join(venv, "pyvenv.cfg")).splitlines():
        key, _, value = line.partition(b"=")
        if key.strip() in (b"version", b"version_info"):
            return value.strip().split(b".")[:2] == [b"%d" % number for number in sys.version_info[:2]]
    return False


def activate(fields: "dict[str, str]", env: "MutableMapping[str, str]", note: "Callable[[str], None]") -> str:
    """Puts the request's environment and packages into env, and returns the interpreter to run."""
    python = sys.executable
    if venv := fields.get("venv"):
        own = os.path.join(venv, "Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not os.access(own, os.X_OK):
            note(
                f".venv was not used: its interpreter {os.path.realpath(own)} is missing or outside the sandbox;"
                " the operator can add its installation with --read"
            )
        elif "packages" in fields and not same_version(venv):
            note(
                ".venv was not used: it is for another version of Python than the packages, which are for"
                f" {sys.version_info[0]}.{sys.version_info[1]};"
                " the operator can name its base interpreter with --python"
            )
        else:
            python, env["VIRTUAL_ENV"] = own, venv
            prepend(env, "PATH", os.path.dirname(own))
    if packages := fields.get("packages"):
        prepend(env, "PYTHONPATH", packages)
        prepend(env, "PATH", os.path.join(packages, "bin"))
    return python
