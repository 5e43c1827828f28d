"""Finds or builds the Python of a runtime that needs one to itself, as vLLM and SGLang do."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from tokaudit.core.errors import Blocked, Skip, UsageError
from tokaudit.programs.environment import Python
from tokaudit.programs.inference import Installed
from tokaudit.programs.installs.installer import InstallFailed, uv
from tokaudit.programs.installs.interpreters import existing_python, interpreter_in
from tokaudit.programs.installs.store import build_once, place
from tokaudit.programs.runtime_names import Named
from tokaudit.programs.worker.inference.declaration import Environment

TORCH = "torch==2.13.0"
_FOR_A_GPU = re.compile(
    r"torch|triton|cuda|nv|flashinfer|tilelang|[\w-]*kernel|sgl-|tml-|tokenspeed|numba|fastsafetensors|instanttensor"
    r"|timm|outlines=|decord|av=|ipython|build|py-spy|modelscope|datasets|ninja",
    re.IGNORECASE,
)
"""The requirements that only inference, images or development need."""
_NEED_CUDA_TORCH = ("compressed-tensors", "xgrammar")


def own_python(source: Environment, named: Named, offline: bool, announce: Callable[[str], None]) -> Installed:
    """The one that the user names, else one on PATH that has it, else one that is built. Raises InstallFailed."""
    command = f"pip install {source.name}"
    if named.environment:
        python = existing_python(named.environment, f"--runtime {source.name}=")
        if not (version := _version(python, source.name)):
            raise Blocked(f"{named.environment} has no {source.name}. Name the environment that serves your models.")
        return Installed(version, f"{command}=={version}", python=python)
    for python in _on_path(source.name):
        if (version := _version(python, source.name)) and named.pin in (None, version):
            return Installed(version, f"{command}=={version}", python=python)
    version = named.pin or source.version
    folder = place(source.name, version, TORCH, *source.extras)
    if not (named.is_named or folder.exists()):
        raise Skip(f"{source.name} is not installed, and takes {source.gigabytes} GB. Name it to have it installed.")

    def build(new: Path) -> None:
        announce(version)
        _build(source, version, new, offline)

    python = Python(str(interpreter_in(build_once(folder, interpreter_in, build))), "pip install")
    return Installed(version, f"{command}=={version}", python=python)


def _on_path(name: str) -> Iterator[Python]:
    """The Python beside the runtime's own program, and then the first one on PATH."""
    beside = (program := shutil.which(name)) and shutil.which("python", path=Path(program).resolve().parent)
    for path in dict.fromkeys(filter(None, [beside, shutil.which("python3"), sys.executable])):
        with suppress(UsageError):
            yield existing_python(path)


def _version(python: Python, name: str) -> str:
    probe = f"import importlib.metadata as m; print(m.version({name!r}))"
    done = subprocess.run([python.executable, "-I", "-c", probe], stdin=subprocess.DEVNULL, capture_output=True)
    return "" if done.returncode else done.stdout.decode(errors="replace").strip().rpartition("\n")[2]


def _build(source: Environment, version: str, new: Path, offline: bool) -> None:
    def install(*arguments: str) -> None:
        uv("pip", "install", "--only-binary=:all:", "--python", str(new), *arguments, offline=offline)

    uv("venv", "--no-project", "--relocatable", "--python", sys.executable, str(new), offline=offline)
    install("--no-deps", f"{source.name}=={version}")
    # A build for the CPU from the user's own index, else from PyTorch's, and the usual one only as the last resort.
    for arguments in ([f"{TORCH}+cpu"], ["--torch-backend=cpu", TORCH]):
        with suppress(InstallFailed):
            install(*arguments)
            break
    else:
        install(TORCH)
    (wheel,) = distributions(name=source.name, path=[str(each) for each in new.glob("**/site-packages")][:1])
    needed = [each for each in wheel.requires or () if "extra ==" not in each and not _FOR_A_GPU.match(each)]
    if alone := [each for each in needed if each.startswith(_NEED_CUDA_TORCH)]:
        install("--no-deps", *alone)
    install(*(each for each in needed if each not in alone), *source.extras)
