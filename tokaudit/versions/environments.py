"""An environment for each release of transformers, built once in the user's cache folder."""

import hashlib
import importlib.metadata
import os
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from tokaudit.atomic import write_atomically
from tokaudit.engines.environment import Python, shell_word
from tokaudit.errors import Blocked
from tokaudit.options import LATEST, RELEASE
from tokaudit.room import says_full
from tokaudit.userfiles import expanded
from tokaudit.versions.installer import InstallFailed, uv
from tokaudit.versions.interpreters import interpreter_in

LIBRARIES = ("tiktoken", "sentencepiece", "protobuf", "jinja2", "minijinja")


def cache_folder() -> Path:
    if named := os.environ.get("TOKAUDIT_CACHE_DIR"):
        return expanded(named).absolute()
    return user_cache_path("tokaudit", appauthor=False, opinion=False)


class Environments:
    """Its methods raise Blocked, with the remedy."""

    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._releases: dict[str, str] = {}
        # An environment is tied to the interpreter that it was made from.
        self._base = f"{Path(sys.base_prefix).resolve()} {sys.version} {sysconfig.get_platform()}"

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
        folder = self._place(release, *requirements)
        if not interpreter_in(folder):
            try:
                self._build(folder, requirements, offline)
            except (InstallFailed, OSError) as why:
                raise _blocked(release, why, offline) from None
        executable = str(interpreter_in(folder))
        return Python(executable, f"uv pip install --python {shell_word(executable)}")

    def _resolve(self, requested: str, offline: bool) -> str:
        record, last = self._place(requested).with_name(f"{self._place(requested).name}.txt"), None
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

    def _place(self, name: str, *requirements: str) -> Path:
        digest = hashlib.sha256("\n".join([self._base, *requirements]).encode(errors="replace")).hexdigest()
        return cache_folder() / "environments" / f"transformers-{name}-{digest[:10]}"

    def _build(self, folder: Path, requirements: list[str], offline: bool) -> None:
        """The folder gets its name only once it is whole, so an interrupted build is never used."""
        from filelock import FileLock

        self._progress(f"installing {requirements[0]}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if interpreter_in(folder):  # Another run has built it meanwhile.
                return
            for leftover in (folder, *folder.parent.glob(f"{folder.name}.partial-*")):
                shutil.rmtree(leftover, ignore_errors=True)
            with tempfile.TemporaryDirectory("", f"{folder.name}.partial-", folder.parent, True) as staging:
                new = Path(staging, "environment")
                uv("venv", "--no-project", "--relocatable", "--python", sys.executable, str(new), offline=offline)
                # Wheels only: a source package would run its build script, unconfined, and may compile for minutes.
                uv("pip", "install", "--only-binary=:all:", "--python", str(new), *requirements, offline=offline)
                new.rename(folder)


def _pinned(distribution: str) -> str | None:
    try:
        return f"{distribution}=={importlib.metadata.version(distribution)}"
    except importlib.metadata.PackageNotFoundError:
        return None


def _blocked(release: str, why: Exception, offline: bool) -> Blocked:
    if says_full(why):
        remedy = "Free some room, or set TOKAUDIT_CACHE_DIR, UV_CACHE_DIR and TMPDIR to folders that have it"
    elif isinstance(why, OSError):
        remedy = "Set TOKAUDIT_CACHE_DIR to a folder that you can write to"
    elif offline:
        remedy = "Run once without --offline"
    else:
        remedy = "Check that this release exists and that your package index can be reached"
    return Blocked(
        f"transformers {release} could not be installed: {why}. {remedy}, or name an environment with --python."
    )
