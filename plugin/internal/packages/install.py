"""Carries out an Order (see install.go). It is the program of the installer's sandbox."""

import glob
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import Any

Order = dict[str, Any]


def find_pip(scratch: Path) -> str:
    """Returns an entry for sys.path that has pip and no other package."""
    spec = importlib.util.find_spec("pip")
    if spec and spec.origin:
        (scratch / "tools").mkdir()
        (scratch / "tools/pip").symlink_to(os.path.dirname(spec.origin))
        return str(scratch / "tools")
    for folder in (os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"), "/usr/share/python-wheels"):
        if wheels := sorted(glob.glob(os.path.join(glob.escape(folder), "pip-*.whl"))):
            return wheels[-1]
    sys.exit(f"{sys.executable} has neither pip nor ensurepip; add pip (python3-pip on Debian) to it or to the image")


def walk_lock(nodes: "list[dict[str, Any]]", pip: str) -> "list[str]":
    """Returns the pins that apply to this interpreter."""
    sys.path.append(pip)
    markers = importlib.import_module("pip._vendor.packaging.markers")
    reached, pending = {0}, [0]
    while pending:
        for edge in nodes[pending.pop()]["Edges"] or []:
            try:
                applies = not edge["Marker"] or markers.Marker(edge["Marker"]).evaluate()
            except ValueError:
                sys.exit(f"the lock file has a marker that cannot be evaluated: {edge['Marker'][:200]}")
            if applies and edge["To"] not in reached:
                reached.add(edge["To"])
                pending.append(edge["To"])
    return sorted(nodes[index]["Pin"] for index in reached if nodes[index]["Pin"])


def write_metadata(info: Path, text: str) -> None:
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\n" + text)


def describe_local(project: "dict[str, Any]", site: Path) -> None:
    """Writes what importlib.metadata and pip need to know of a project."""
    info = site / f"{project['Name'].replace('-', '_')}-{project['Version']}.dist-info"
    write_metadata(info, f"Name: {project['Name']}\nVersion: {project['Version']}\n")
    with open(info / "entry_points.txt", "w") as file:
        for group, points in (project["EntryPoints"] or {}).items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in points.items()), sep="\n", file=file)


def write_commands(project: "dict[str, Any]", folder: Path, shebang: str) -> None:
    for name, target in (project["EntryPoints"] or {}).get("console_scripts", {}).items():
        module, _, attribute = target.partition("[")[0].replace(" ", "").partition(":")
        (folder / name).write_text(
            f"#!{shebang}\nimport sys\nfrom {module} import {attribute.partition('.')[0]}\n"
            f"if __name__ == '__main__':\n    sys.exit({attribute}())\n"
        )
        (folder / name).chmod(0o755)


def run_pip(order: Order, python: str, requirements: "list[str]", scratch: Path) -> None:
    # Variables reach the pip that a build starts, too.
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith("PIP_")}
    variables.update(
        TMPDIR=str(scratch),
        PIP_CONFIG_FILE=os.devnull,
        PIP_INDEX_URL=f"http://{order['Host']}/simple/",
        PIP_TRUSTED_HOST=order["Host"],
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        PIP_NO_CACHE_DIR="1",
        PIP_NO_INPUT="1",
        PIP_PROGRESS_BAR="off",
        PIP_RETRIES="2",
        PIP_TIMEOUT="90",
    )
    argv = [python, "-m", "pip", "install", "--no-warn-script-location", "--no-warn-conflicts"]
    argv.append("--prefer-binary" if order["Builds"] else "--only-binary=:all:")
    if order["Lock"]:
        argv.append("--no-deps")
    if code := subprocess.call([*argv, "--", *requirements], env=variables, cwd=scratch):
        sys.exit(code if code > 0 else f"pip was killed by signal {-code}")


def uninstall(names: "list[str]", site: Path, env: Path) -> None:
    """Removes packages with their folders, since even an empty folder can be imported."""
    for distribution in list(importlib.metadata.distributions(path=[str(site)])):
        if re.sub(r"[._-]+", "-", distribution.metadata["Name"]).lower() in names:
            for path in [(site / file).resolve() for file in distribution.files or []]:
                if path.is_relative_to(env.resolve()) and path.exists():
                    path.unlink()
                    if not os.listdir(path.parent):
                        os.removedirs(path.parent)


def move_commands(source: Path, target: Path, python: str, shebang: str) -> None:
    """Moves the packages' commands, and makes them find their interpreter on PATH."""
    for name in os.listdir(source):
        path = Path(shutil.move(source / name, target / name))
        if path.is_symlink() or not path.is_file():
            continue
        with open(path, "r+b") as file:
            if file.read(2) == b"#!":
                text = file.read()
                for spelling in (f'"{python}"', python):
                    text = text.replace(os.fsencode(spelling), os.fsencode(shebang))
                file.seek(2)
                file.write(text)
                file.truncate()


def install(order: Order) -> None:
    os.umask(0o022)
    folder = Path(order["Folder"])
    env, scratch = folder / "env", folder / "tmp"
    scratch.mkdir()  # It is on disk, since /tmp counts against the memory limit.
    venv.create(env, symlinks=True)
    python, venv_commands = str(env / "bin/python"), os.listdir(env / "bin")
    site = next(env.glob("lib/*/site-packages"))

    # pip takes what is on its path but outside its environment for installed. It adds only what is lacking there,
    # and leaves alone whatever it has to shadow.
    for project in order["Local"] or []:
        describe_local(project, scratch / "present")
    for distribution in order["Present"] or []:
        write_metadata(scratch / "present" / distribution["Folder"], distribution["Metadata"])
    pip = find_pip(scratch)
    interpreters_own = [] if order["Alone"] else [path for path in sys.path if path.endswith("-packages")]
    borrowed = site / "glovebox-borrowed.pth"
    borrowed.write_text("\n".join([pip, str(scratch / "present"), *interpreters_own]))

    if requirements := walk_lock(order["Lock"], pip) if order["Lock"] else order["Requirements"]:
        run_pip(order, python, requirements, scratch)
    uninstall(order["Omit"] or [], site, env)

    borrowed.unlink()
    for name in venv_commands:
        (env / "bin" / name).unlink()
    shebang = "/usr/bin/env " + ("python3" if order["InVenv"] else os.path.basename(sys.executable))
    (site / "bin").mkdir(exist_ok=True)
    move_commands(env / "bin", site / "bin", python, shebang)
    for project in order["Local"] or []:
        describe_local(project, site)
        write_commands(project, site / "bin", shebang)
    site.rename(folder / "site")
    shutil.rmtree(env)
    shutil.rmtree(scratch, ignore_errors=True)
