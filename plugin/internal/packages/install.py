"""Carries out a Plan (see install.go). It is the program of the installer's sandbox."""

import glob
import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import Any

Plan = dict[str, Any]

MARKER_VALUE = r"""(\w+|"[^"]*"|'[^']*')"""
MARKER_TEST = re.compile(rf"{MARKER_VALUE}\s*(\bnot\s+in\b|\bin\b|[=!~<>]=+|[<>])\s*{MARKER_VALUE}")

# Python ignores .pth files in a folder on PYTHONPATH, but it does import sitecustomize from there.
SITECUSTOMIZE = """
def _add_site():
    import importlib.machinery, os, site, sys
    here = os.path.dirname(__file__)
    later = sys.path[sys.path.index(here) + 1 :] if here in sys.path else []
    if hidden := importlib.machinery.PathFinder.find_spec("sitecustomize", later):
        exec(hidden.loader.get_code("sitecustomize"), {"__name__": "sitecustomize", "__file__": hidden.origin})
    site.addsitedir(here)
_add_site()
"""

# Packages look for their data under sys.prefix, which sysconfig reads only as it is imported.
PREFIX_PTH = (
    "import os, sys; sys.modules.pop('sysconfig', None); "
    "sys.prefix = sys.exec_prefix = os.path.normpath(sys._getframe(1).f_locals['sitedir'] + '/../../..')\n"
)


def normal(name: str) -> str:
    return re.sub(r"[._-]+", "-", name).lower()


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


def holds(marker: str, chosen: "list[str]") -> bool:
    """Evaluates a marker as uv does. pip knows of no groups, and fails on a kernel release that is no version."""
    markers = importlib.import_module("pip._vendor.packaging.markers")
    system = {"platform_release": platform.release(), "platform_version": platform.version()}

    def settle(test: "re.Match[str]") -> str:
        left, relation, right = test[1], " ".join(test[2].split()), test[3]
        a, b = (system.get(side, side.strip("'\"")) for side in (left, right))
        if left in system or right in system:
            answers = {"==": a == b, "!=": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}
            answer = {**answers, "in": a in b, "not in": a not in b}[relation]
        elif "extra" in (left, right) or right in ("extras", "dependency_groups"):
            is_chosen = right != "extras" and normal(b if left == "extra" else a) in chosen
            answer = is_chosen == (relation in ("==", "in"))
        else:
            return test[0]
        return "python_version >= '0'" if answer else "python_version < '0'"

    try:
        return not marker or bool(markers.Marker(MARKER_TEST.sub(settle, marker)).evaluate())
    except (ValueError, KeyError):
        sys.exit(f"this marker cannot be evaluated: {marker[:200]}")


def walk(edges: "dict[str, list[str]]", chosen: "list[str]") -> "list[str]":
    """Returns the requirements of a Graph that apply to this interpreter."""
    reached, pending = {""}, [""]
    while pending:
        for edge in edges.get(pending.pop()) or []:
            node, _, marker = edge.partition(";")
            if node not in reached and holds(marker.strip(), chosen):
                reached.add(node)
                pending.append(node)
    return sorted(node for node in reached if node and not node.startswith("["))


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


def run_pip(plan: Plan, python: str, requirements: "list[str]", scratch: Path) -> None:
    # Variables reach the pip that a build starts, too.
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith("PIP_")}
    variables.update(
        TMPDIR=str(scratch),
        PIP_CONFIG_FILE=os.devnull,
        PIP_INDEX_URL=f"http://{plan['Host']}/simple/",
        PIP_TRUSTED_HOST=plan["Host"],
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        PIP_NO_CACHE_DIR="1",
        PIP_NO_INPUT="1",
        PIP_PROGRESS_BAR="off",
        PIP_RETRIES="2",
        PIP_TIMEOUT="90",
    )
    (scratch / "constraints.txt").write_text("\n".join(walk({"": plan["Constraints"]}, [])))
    argv = [python, "-m", "pip", "install", "--no-warn-script-location", "--no-warn-conflicts", "-cconstraints.txt"]
    argv += plan["Options"] or []  # Ours come later, and so prevail.
    argv.append("--prefer-binary" if plan["Builds"] else "--only-binary=:all:")
    if plan["Locked"]:
        argv.append("--no-deps")
    if code := subprocess.call([*argv, "--", *requirements], env=variables, cwd=scratch):
        sys.exit(code if code > 0 else f"pip was killed by signal {-code}")


def uninstall(names: "list[str]", site: Path, env: Path) -> None:
    """Removes packages with their folders, since even an empty folder can be imported."""
    for distribution in list(importlib.metadata.distributions(path=[str(site)])):
        if normal(distribution.metadata["Name"]) in names:
            for path in [(site / file).resolve() for file in distribution.files or []]:
                if path.is_relative_to(env.resolve()) and path.exists():
                    path.unlink()
                    if not os.listdir(path.parent):
                        os.removedirs(path.parent)


def relocate_commands(folder: Path, python: str, shebang: str) -> None:
    """Makes the packages' commands find their interpreter on PATH."""
    for path in folder.iterdir():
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


def write_hooks(prefix: Path, site: Path) -> None:
    """Makes any Python that has site on its PYTHONPATH treat it as an installation, if some package needs that."""
    data = {*os.listdir(prefix), *(path.name for path in prefix.glob("share/*"))}
    if data - {"bin", "lib", "lib64", "include", "share", "man", "doc"}:
        (site / "0-glovebox-prefix.pth").write_text(PREFIX_PTH)
    if any(site.glob("*.pth")):
        with open(site / "sitecustomize.py", "a") as file:
            file.write(SITECUSTOMIZE)


def install(plan: Plan) -> None:
    os.umask(0o022)
    env, scratch = Path(plan["Folder"], "env"), Path(plan["Folder"], "tmp")
    scratch.mkdir()  # It is on disk, since /tmp counts against the memory limit.
    venv.create(env, symlinks=True)
    python, venv_commands = str(env / "bin/python"), os.listdir(env / "bin")
    site = next(env.glob("lib/*/site-packages"))

    # pip takes what is on its path but outside its environment for installed. It adds only what is lacking there,
    # and leaves alone whatever it has to shadow.
    for project in plan["Local"] or []:
        describe_local(project, scratch / "present")
    for distribution in plan["Present"] or []:
        write_metadata(scratch / "present" / distribution["Folder"], distribution["Metadata"])
    pip = find_pip(scratch)
    interpreters_own = [] if plan["Alone"] else [path for path in sys.path if path.endswith("-packages")]
    borrowed = site / "glovebox-borrowed.pth"
    borrowed.write_text("\n".join([pip, str(scratch / "present"), *interpreters_own]))

    sys.path.append(pip)
    if requirements := walk(plan["Graph"]["Edges"] or {}, plan["Graph"]["Chosen"] or []):
        run_pip(plan, python, requirements, scratch)
    uninstall(plan["Omit"] or [], site, env)

    shutil.rmtree(scratch, ignore_errors=True)
    for path in [borrowed, env / "pyvenv.cfg", *(env / "bin" / name for name in venv_commands)]:
        path.unlink()
    (env / ".gitignore").unlink(missing_ok=True)
    site = site.parent.rename(env / "lib/python") / site.name
    shebang = "/usr/bin/env " + ("python3" if plan["InVenv"] else os.path.basename(sys.executable))
    relocate_commands(env / "bin", python, shebang)
    for project in plan["Local"] or []:
        describe_local(project, site)
        write_commands(project, env / "bin", shebang)
    (site / "bin").mkdir(exist_ok=True)
    for name in set(os.listdir(env / "bin")) - set(os.listdir(site / "bin")):
        (site / "bin" / name).symlink_to("../../../../bin/" + name)
    write_hooks(env, site)
