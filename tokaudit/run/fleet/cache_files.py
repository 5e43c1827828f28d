"""The files of the audit cache: where they are, how much they may hold, and their removal."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tokaudit.core.errors import UsageError
from tokaudit.programs.installs.store import cache_folder

LIMIT_VARIABLE, DEFAULT_MEGABYTES = "TOKAUDIT_CACHE_MB", 1000
_OURS = re.compile(r"[0-9a-f]{64}(\.lock)?")
_LOCK_BYTES = 100
"""A lock is empty, but must not stay for ever."""


def audits_folder() -> Path:
    return cache_folder() / "audits"


def limit_in_bytes() -> int:
    given = os.environ.get(LIMIT_VARIABLE, "").strip() or str(DEFAULT_MEGABYTES)
    if not (number := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *(?:MB?)?", given, re.IGNORECASE)):
        raise UsageError(f"{LIMIT_VARIABLE} is {given!r}. Set it to a number of megabytes, such as 500.")
    return int(float(number[1]) * 1e6)


def entry_sizes() -> dict[Path, int]:
    """The bytes of each entry and lock, the least recently used first. A file of another name is not tokaudit's."""
    found = []
    for path in audits_folder().glob("*"):
        with suppress(FileNotFoundError):  # Another run has removed it.
            if _OURS.fullmatch(path.name):
                status = path.lstat()
                found.append((status.st_mtime, path, status.st_size or _LOCK_BYTES))
    return {path: size for _, path, size in sorted(found)}


def trim(most: int) -> None:
    """Removes the least recently used until `most` bytes are left."""
    sizes = entry_sizes()
    held = sum(sizes.values())
    for path, size in sizes.items():
        if held <= most:
            return
        path.unlink(missing_ok=True)
        held -= size
