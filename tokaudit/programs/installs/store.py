"""The user's cache folder, and how something that is installed there is built only once."""

import hashlib
import os
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from tokaudit.core.tempdirs import says_disk_is_full
from tokaudit.core.userfiles import expanded


def cache_folder() -> Path:
    if named := os.environ.get("TOKAUDIT_CACHE_DIR"):
        return expanded(named).absolute()
    return user_cache_path("tokaudit", appauthor=False, opinion=False)


def place(package: str, release: str, *requirements: str) -> Path:
    """An environment is tied to the interpreter that it was made from."""
    base = f"{Path(sys.base_prefix).resolve()} {sys.version} {sysconfig.get_platform()}"
    digest = hashlib.sha256("\n".join([base, *requirements]).encode(errors="replace")).hexdigest()
    return cache_folder() / "environments" / f"{package}-{release}-{digest[:10]}"


def environments() -> list[Path]:
    """The folders that `place` has named, and those of builds that were interrupted."""
    folders = (cache_folder() / "environments").glob("*/")
    return sorted(folder for folder in folders if re.fullmatch(r".+-[0-9a-f]{10}(\.partial-.+)?", folder.name))


def remove_environment(folder: Path) -> None:
    """It loses its name first, so that an interrupted removal is never used."""
    shutil.rmtree(folder.rename(f"{folder}.partial-{os.getpid()}"))


def build_once(folder: Path, is_built: Callable[[Path], object], build: Callable[[Path], None]) -> Path:
    """The folder gets its name only once it is whole, so an interrupted build is never used."""
    if is_built(folder):
        return folder
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if is_built(folder):  # Another run has built it meanwhile.
            return folder
        for leftover in (folder, *folder.parent.glob(f"{folder.name}.partial-*")):
            shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory("", f"{folder.name}.partial-", folder.parent, True) as staging:
            build(new := Path(staging, "environment"))
            new.rename(folder)
    return folder


def remedy(why: Exception, offline: bool) -> str:
    """For a build that failed."""
    if says_disk_is_full(why):
        return "Free some room, or set TOKAUDIT_CACHE_DIR, UV_CACHE_DIR and TMPDIR to folders that have it"
    if isinstance(why, OSError):
        return "Set TOKAUDIT_CACHE_DIR to a folder that you can write to"
    if offline:
        return "Run once without --offline"
    return "Check that this release exists and that your package index can be reached"
