"""Installs requirements into FOLDER/site. It is the program of the installer's sandbox."""

import glob
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv


def find_pip() -> "list[str]":
    """Returns what to add to the path so that pip can be imported."""
    if importlib.util.find_spec("pip"):
        return []
    for folder in (os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"), "/usr/share/python-wheels"):
        if wheels := sorted(glob.glob(os.path.join(glob.escape(folder), "pip-*.whl"))):
            return wheels[-1:]
    sys.exit(f"{sys.executable} has neither pip nor ensurepip; add pip (python3-pip on Debian) to it or to the image")


def move_scripts(source: str, target: str, python: str, name: str) -> None:
    """Moves the packages' commands, and makes them find their interpreter on PATH."""
    os.makedirs(target, exist_ok=True)
    for entry in os.scandir(source):
        path = shutil.move(entry.path, os.path.join(target, entry.name))
        if os.path.islink(path) or not os.path.isfile(path):
            continue
        with open(path, "r+b") as file:
            if file.read(2) == b"#!":
                text = file.read()
                for spelling in (f'"{python}"', python):
                    text = text.replace(os.fsencode(spelling), os.fsencode("/usr/bin/env " + name))
                file.seek(2)
                file.write(text)
                file.truncate()


def install(order: str) -> None:
    settings = json.loads(order)
    folder, alone = settings["Folder"], settings["Alone"]
    os.umask(0o022)
    env, scratch = os.path.join(folder, "env"), os.path.join(folder, "tmp")
    os.mkdir(scratch)  # On disk: /tmp counts against the memory limit.

    # In an environment that borrows the interpreter's packages, pip adds only
    # what they lack, and leaves alone those that it has to shadow.
    venv.create(env, symlinks=True)
    commands = os.path.join(env, "bin")
    python, own = os.path.join(commands, "python"), os.listdir(commands)
    site = glob.glob(os.path.join(glob.escape(env), "lib", "*", "site-packages"))[0]
    borrowed = os.path.join(site, "glovebox-borrowed.pth")
    with open(borrowed, "w") as file:
        file.write("\n".join(find_pip() + [path for path in sys.path if path.endswith("-packages")]))

    # Variables reach the pip that a build starts, too.
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith("PIP_")}
    variables.update(
        TMPDIR=scratch,
        PIP_CONFIG_FILE=os.devnull,
        PIP_INDEX_URL=f"http://{settings['Host']}/simple/",
        PIP_TRUSTED_HOST=settings["Host"],
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        PIP_NO_CACHE_DIR="1",
        PIP_NO_INPUT="1",
        PIP_PROGRESS_BAR="off",
        PIP_RETRIES="2",
        PIP_TIMEOUT="90",
    )
    argv = [python, "-m", "pip", "install", "--no-warn-script-location", "--no-warn-conflicts"]
    argv += ["--prefer-binary" if settings["Builds"] else "--only-binary=:all:"] + ["--ignore-installed"] * alone
    if code := subprocess.call([*argv, "--", *settings["Requirements"]], env=variables, cwd=scratch):
        sys.exit(code if code > 0 else f"pip was killed by signal {-code}")

    os.remove(borrowed)
    for name in own:
        os.remove(os.path.join(commands, name))
    move_scripts(commands, os.path.join(site, "bin"), python, "python3" if alone else os.path.basename(sys.executable))
    os.rename(site, os.path.join(folder, "site"))
    shutil.rmtree(env)
    shutil.rmtree(scratch, ignore_errors=True)
