"""Installs an inference runtime into the user's cache folder, or finds the program that the user installed."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tokaudit.core.errors import Blocked
from tokaudit.core.wording import Announcement
from tokaudit.programs.inference import Installed
from tokaudit.programs.installs.installer import InstallFailed, one_line, uv
from tokaudit.programs.installs.own_python import own_python
from tokaudit.programs.installs.store import build_once, place, remedy
from tokaudit.programs.runtime_names import Named
from tokaudit.programs.worker.inference.declaration import Environment, InferenceRuntime, NodePackages, Program, Wheel

_NODE = Program("node", "conda install -c conda-forge nodejs")


def install(named: Named, offline: bool, progress: Callable[[str], None]) -> Installed:
    """Raises Blocked, with the command that mends it."""
    runtime, pin, source = named.declaration, named.pin, named.declaration.source
    if sys.platform == "win32" and "programs" in runtime.grants:
        raise Blocked(f"On Windows tokaudit cannot make sure that {runtime.name} ends with it. Run it under WSL.")
    if isinstance(source, Program):
        return _with_program(Installed("", source.install), _found(source, runtime))

    def announce(version: str) -> None:
        what = f"installing {runtime.name} {version}: about"
        if isinstance(source, Environment):
            progress(Announcement(f"{what} {source.gigabytes} GB on disk, once"))
        else:
            progress(f"{what} {source.megabytes} MB to download, once")

    try:
        if isinstance(source, Environment):
            return own_python(source, named, offline, announce)
        if isinstance(source, Wheel):
            return _wheel(source, pin or source.version, offline, announce)
        return _node_packages(source, _found(_NODE, runtime), pin, offline, announce)
    except (InstallFailed, OSError) as why:
        raise Blocked(f"{runtime.name} could not be installed: {why}. {remedy(why, offline)}.") from None


def _wheel(wheel: Wheel, version: str, offline: bool, announce: Callable[[str], None]) -> Installed:
    requirement = f"{wheel.name}=={version}"
    command = f"pip install {'--no-deps ' * bool(wheel.keep)}{requirement}"
    with suppress(importlib.metadata.PackageNotFoundError):
        if importlib.metadata.version(wheel.name) == version:
            return Installed(version, command)

    def build(new: Path) -> None:
        announce(version)
        # uv's cache would keep the whole of a wheel of which one file is needed.
        flags = ["--no-deps", "--only-binary=:all:", "--python", sys.executable, *["--no-cache"] * bool(wheel.keep)]
        uv("pip", "install", *flags, "--target", str(new), requirement, offline=offline)
        if wheel.keep:
            _keep_only(new, wheel.keep, requirement)

    folder = build_once(place(wheel.name, version), Path.exists, build)
    return Installed(version, command, {"PYTHONPATH": str(folder)}, (folder,))


def _keep_only(folder: Path, name: str, requirement: str) -> None:
    if not (folder / name).exists():
        raise InstallFailed(f"{requirement} has no {name}")
    kept = (folder / name).rename(folder / "kept")
    for each in [each for each in folder.iterdir() if each.is_dir() and each.suffix != ".dist-info"]:
        shutil.rmtree(each)
    os.renames(kept, folder / name)


def _node_packages(
    source: NodePackages, node: Path, pin: str | None, offline: bool, announce: Callable[[str], None]
) -> Installed:
    first = next(iter(source.versions))
    versions = {**source.versions, **({first: pin} if pin else {})}
    packages = [f"{name}@{version}" for name, version in versions.items()]

    def build(new: Path) -> None:
        if not (npm := shutil.which("npm")):
            raise Blocked(f"{first} is installed with npm, which is not on PATH. Run: {_NODE.install}")
        announce(versions[first])
        new.mkdir()
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error", *["--offline"] * offline]
        _output([npm, "install", "--prefix", str(new), *flags, *packages], new)

    folder = build_once(place(first.replace("/", "-").lstrip("@"), versions[first], *packages), Path.exists, build)
    paths = {"NODE_PATH": str(folder / "node_modules")}
    # A version manager puts a script in Node's place.
    real = Path(_output([str(node), "-p", "process.execPath"], folder).strip())
    return _with_program(Installed(versions[first], f"npm install {' '.join(packages)}", paths, (folder,)), real)


def _found(program: Program, runtime: InferenceRuntime) -> Path:
    if not (path := shutil.which(program.name)):
        raise Blocked(f"{runtime.name} needs the program {program.name}, which is not on PATH. Run: {program.install}")
    return Path(path).resolve()


def _with_program(installed: Installed, program: Path) -> Installed:
    """Its shared libraries are beside its folder."""
    readable = (*installed.readable, program, program.parent.parent / "lib")
    return Installed(installed.version, installed.command, {**installed.paths, "PATH": str(program.parent)}, readable)


def _output(command: list[str], folder: Path) -> str:
    """Never run in the working directory, whose settings may be those of the audited repository."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", cwd=folder
    )
    if done.returncode:
        said = "\n".join(line for line in done.stderr.splitlines() if "log of this run" not in line)
        raise InstallFailed(one_line(said) or f"{Path(command[0]).name} exited with code {done.returncode}")
    return done.stdout
