"""A file that the user asks for: refused before the wait if it cannot be written, and never left half written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokaudit.core.atomic import write_atomically
from tokaudit.core.errors import UsageError


def refusal(what: str, path: Path, why: str) -> UsageError:
    return UsageError(f"Cannot write the {what} to {path}: {why}.")


@contextmanager
def checking_output(what: str, path: Path) -> Iterator[None]:
    """Refuses a folder that cannot be written. The block then judges the file, and any OSError is a refusal too."""
    try:
        if not path.parent.is_dir():
            raise refusal(what, path, f"there is no folder {path.parent}. Create it first")
        if not os.access(path.parent, os.W_OK | os.X_OK):
            raise refusal(what, path, "its folder is not writable. Choose another folder")
        yield
    except OSError as error:
        raise refusal(what, path, f"{error.strerror}. Choose another path") from error


def write_output(what: str, path: Path, content: str) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise refusal(what, path, f"{error.strerror}. Choose another path") from error
