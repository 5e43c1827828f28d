"""An environment for each release of transformers, built once in the user's cache folder."""

import importlib.metadata
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tokaudit.core.atomic import write_atomically
from tokaudit.core.errors import Blocked
from tokaudit.core.options import LATEST, RELEASE
from tokaudit.programs.environment import Python, shell_word
from tokaudit.programs.installs.installer import InstallFailed, uv
from tokaudit.programs.installs.interpreters import interpreter_in
from tokaudit.programs.installs.store import build_once, place, remedy

LIBRARIES = ("tiktoken", "sentencepiece", "protobuf", "jinja2", "minijinja")


class Environments:
    """Its methods raise Blocked, with the remedy."""

    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._releases: dict[str, str] = {}

    def release(self, requested: str, offline: bool) -> str:
        """What `latest` or a series such as `4.57` stands for. The index is asked once in a run."""
        if requested != LATEST and not re.fullmatch(r"\d+\.\d+", requested):
            return requested
        if requested not in self._releases:
            self._releases[requested] = self._resolve(requested, offline)
        return self._releases[requested]

    def python(self, release: str, offline: bool, extras: Sequence[str] = ()) -> Python:
        """Each of `extras` that tokaudit's own Python has is installed too, in the same version."""
        requirements = [f"transformers=={release}", *LIBRARIES, *filter(None, map(_pinned, extras))]
        folder = place("transformers", release, *requirements)
        try:
            build_once(folder, interpreter_in, lambda new: self._build(new, requirements, offline))
        except (InstallFailed, OSError) as why:
            raise _blocked(release, why, offline) from None
        executable = str(interpreter_in(folder))
        return Python(executable, f"uv pip install --python {shell_word(executable)}")

    def _resolve(self, requested: str, offline: bool) -> str:
        record, last = Path(f"{place('transformers', requested)}.txt"), None
        with suppress(OSError, ValueError):
            last = found[0] if (found := RELEASE.fullmatch(record.read_text("ascii"))) else None
        if offline and last:
            return last
        self._progress(f"looking up transformers {requested}")
        try:
            pinned = uv(
                *("pip", "compile", "-", "--no-deps", "--only-binary=:all:", "--python", sys.executable),
                *["--refresh-package=transformers"] * (not offline),
                offline=offline,
                stdin="transformers" if requested == LATEST else f"transformers=={requested}.*",
            )
            if not (found := re.search(rf"^transformers==({RELEASE.pattern})", pinned, re.MULTILINE)):
                raise InstallFailed("uv named no release")
        except InstallFailed as why:
            cached = f" --offline uses {last}, which it was last time." if last else ""
            raise Blocked(f"{_blocked(requested, why, offline)}{cached}") from None
        with suppress(OSError):  # A cache that cannot be written may still hold the environment.
            record.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(record, found[1])
        return found[1]

    def _build(self, new: Path, requirements: list[str], offline: bool) -> None:
        self._progress(f"installing {requirements[0]}")
        uv("venv", "--no-project", "--relocatable", "--python", sys.executable, str(new), offline=offline)
        # Wheels only: a source package would run its build script, unconfined, and may compile for minutes.
        uv("pip", "install", "--only-binary=:all:", "--python", str(new), *requirements, offline=offline)


def _pinned(distribution: str) -> str | None:
    try:
        return f"{distribution}=={importlib.metadata.version(distribution)}"
    except importlib.metadata.PackageNotFoundError:
        return None


def _blocked(release: str, why: Exception, offline: bool) -> Blocked:
    return Blocked(
        f"transformers {release} could not be installed: {why}. {remedy(why, offline)}, or name an environment with "
        "--python."
    )
