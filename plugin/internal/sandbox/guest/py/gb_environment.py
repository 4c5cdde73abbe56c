"""The variables that programs get and the supervisor does not."""

import os
import sys
import time

import gb_boot as boot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

PREFIX = "GLOVEBOX_ENV_"
variables = {name[len(PREFIX) :]: value for name, value in boot.settings.items() if name.startswith(PREFIX)}

# The interpreter reads variables with these prefixes as it starts, so setting them in this process is too late.
READ_AT_START = ("PYTHON", "LD_", "DYLD_", "MALLOC_", "GLIBC_", "LANG", "LC_", "HOME")
# We give these their effect by other means.
IMITATED = ("PYTHONPATH", "PYTHON_CPU_COUNT", "PYTHONUNBUFFERED", "PYTHONUTF8")


def unheeded() -> "dict[str, str]":
    """Returns the variables that only a new interpreter would obey."""
    return {
        name: value
        for name, value in variables.items()
        if name.startswith(READ_AT_START) and name not in IMITATED and os.environ.get(name) != value
    }


def prepend(env: "MutableMapping[str, str]", name: str, path: str) -> None:
    env[name] = os.pathsep.join(filter(None, (path, env.get(name))))


def apply(env: "MutableMapping[str, str]") -> None:
    for name, value in variables.items():
        if name == "PYTHONPATH":
            prepend(env, name, value)  # A backend may have put a folder there that programs need.
        else:
            env[name] = value
    folder = os.path.dirname(sys.executable)
    if folder not in env.get("PATH", "").split(os.pathsep):
        # The operator's PATH comes first, but ours gives way to the interpreter that they chose.
        paths = (env.get("PATH"), folder) if "PATH" in variables else (folder, env.get("PATH"))
        env["PATH"] = os.pathsep.join(filter(None, paths))
    if more := boot.settings.get("GLOVEBOX_GUEST_PATH"):
        env["PATH"] += os.pathsep + more


def set_zone() -> None:
    if "TZ" in variables:
        pass
    elif "GLOVEBOX_GUEST_ZONE" in boot.settings:
        import gb_zone

        gb_zone.install()
    elif "TZ" not in os.environ and (time.timezone or time.daylight):
        os.environ["TZ"] = "UTC"  # The sandbox shows the host's /etc/localtime.
    if "TZ" in os.environ:
        time.tzset()


def set_cpu_count() -> None:
    """Makes this interpreter obey PYTHON_CPU_COUNT, as one from 3.13 on would have if started with it."""
    count = variables.get("PYTHON_CPU_COUNT", "")
    if count.isdecimal() and int(count):

        def cpu_count() -> int:
            """Return the number of processors that the sandbox may use."""
            return int(count)

        vars(os).update({name: cpu_count for name in ("cpu_count", "process_cpu_count") if hasattr(os, name)})
