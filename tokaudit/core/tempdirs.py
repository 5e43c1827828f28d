"""Private temporary folders, and how to tell a full one, which is this machine's fault, from a tokenizer's."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokaudit.core.errors import Blocked

FULL = "The temporary folder is full, or over its quota. Free some room, or set TMPDIR to a folder that has it."
PROBE_BYTES = 2**16
_NUMBERS = "|".join(map(str, (errno.ENOSPC, errno.EDQUOT)))
_SAYS_FULL = re.compile(rf"\[Errno (?:{_NUMBERS})\]|\(os error (?:{_NUMBERS})\)|No usable temporary directory")


class DiskFull(Blocked):
    def __init__(self, message: str = FULL) -> None:
        super().__init__(message)


def says_disk_is_full(error: object) -> bool:
    """Whether an exception, or its words in Python or Rust, tell of a full disk."""
    return bool(_SAYS_FULL.search(str(error)))


def is_disk_full(folder: Path) -> bool:
    """By writing, since a quota does not show in the free space. Libraries often hide why a write failed."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(PROBE_BYTES))  # A file system may compress zeros away.
    except OSError as error:
        return says_disk_is_full(error)
    return False


@contextmanager
def needing_room() -> Iterator[None]:
    """Raises Blocked, with the remedy, where a write inside finds no room."""
    try:
        yield
    except OSError as error:
        if says_disk_is_full(error):
            raise DiskFull from None
        raise


@contextmanager
def private_root() -> Iterator[Path]:
    """An empty folder that only this user can enter, removed on exit."""
    with needing_room(), tempfile.TemporaryDirectory(prefix="tokaudit-", ignore_cleanup_errors=True) as root:
        yield Path(root).resolve()
