"""Replaces the waiting process with a new interpreter when the program needs one."""

import os
import select
import sys

import gb_channel as channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gb_boot import Loader
    from gb_supervisor import Child

    loader = Loader()

# A program with one of these might notice that modules were imported before it ran.
SENSITIVE = (b"sys.path", b"sys.modules", b"environ", b"putenv", b"chdir")


def await_preload(child: "Child", facts: "list[bytes]") -> "set[str]":
    """Returns the top-level modules that were imported ahead. Of a failure, only the fact."""
    stdout = next(iter(child.outputs))
    said = b""
    while not said.endswith(b"\0"):
        if stdout not in select.select([stdout], [], [], 300)[0] or not (data := os.read(stdout, 1 << 16)):
            sys.exit("the interpreter died while it imported the --preload modules; is --memory enough?")
        said += data
    failure, _, names = said[:-1].partition(b"\0")
    if failure:
        facts.append(b"preload=" + failure)
    return set(names.decode().split())


def shadowed(preloaded: "set[str]", workdir: str) -> bool:
    try:
        return any(entry.partition(".")[0] in preloaded and importable(workdir, entry) for entry in os.listdir(workdir))
    except OSError:
        return False


def importable(folder: str, entry: str) -> bool:
    return entry.endswith((".py", ".pyc", ".so")) or os.path.exists(os.path.join(folder, entry, "__init__.py"))


def prepend(env: "dict[str, str]", name: str, path: str) -> None:
    env[name] = os.pathsep.join(filter(None, (path, env.get(name))))


def same_version(venv: str) -> bool:
    """Reports whether packages for this interpreter suit the environment's."""
    for line in channel.slurp(os.path.join(venv, "pyvenv.cfg")).splitlines():
        key, _, value = line.partition(b"=")
        if key.strip() in (b"version", b"version_info"):
            return value.strip().split(b".")[:2] == [b"%d" % number for number in sys.version_info[:2]]
    return False


def command(request: bytes) -> "tuple[list[str], dict[str, str]]":
    """Returns the argv and environment of an interpreter for this request."""
    fields = dict(os.fsdecode(f).split("=", 1) for f in request.partition(b"\0\0")[0].split(b"\0"))
    python, env = sys.executable, {**os.environ, **loader.sources}
    if venv := fields.get("venv"):
        own = os.path.join(venv, "Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not os.access(own, os.X_OK):
            channel.send(
                b"n",
                os.fsencode(
                    f".venv was not used: its interpreter {os.path.realpath(own)} is missing or outside the sandbox;"
                    " the operator can add its installation with --read"
                ),
            )
        elif "packages" in fields and not same_version(venv):
            channel.send(
                b"n",
                b".venv was not used: it is for another version of Python than the packages, which are"
                b" for %d.%d; the operator can name its base interpreter with --python" % sys.version_info[:2],
            )
        else:
            python, env["VIRTUAL_ENV"] = own, venv
            prepend(env, "PATH", os.path.dirname(own))
    if packages := fields.get("packages"):
        prepend(env, "PYTHONPATH", packages)
        prepend(env, "PATH", os.path.join(packages, "bin"))
    return [python, "-X", "utf8", "-u", "-c", loader.sources[loader.prefix + "GB_BOOT"], "run"], env


def launch(child: "Child", request: bytes, preloaded: "set[str] | None") -> None:
    head, _, source = request.partition(b"\0\0")
    workdir, *others = head.split(b"\0")
    if not any(field.startswith((b"venv=", b"packages=")) for field in others) and not (
        shadowed(preloaded or set(), os.fsdecode(workdir.partition(b"=")[2])) or any(word in source for word in SENSITIVE)
    ):
        return
    argv, env = command(request)
    os.kill(child.pid, 9)
    os.waitpid(child.pid, 0)
    for fd in (child.request, *child.outputs):
        os.close(fd)
    child.fork()
    if child.pid == 0:
        try:
            os.execve(argv[0], argv, env)
        except OSError as error:
            os.write(2, os.fsencode(f"glovebox: cannot run {argv[0]}: {error.strerror}\n"))
        os._exit(126)
