"""What a worker tells the parent of an exception."""

import contextlib
import errno
import traceback
from pathlib import Path
from typing import Any

from .absent import causes, missing_packages

NOT_INSTALLED = "Not installed: "
"""Starts the failure of an input that needs absent modules, whose names follow."""
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def load_error(error: BaseException) -> dict[str, Any]:
    """The reply to a load that raised."""
    return {"error": _worded(error), "missing": _missing(error), "frames": _frames(error)}


def described(error: BaseException) -> str:
    """The failure of an input that raised."""
    return NOT_INSTALLED + " ".join(names) if (names := _missing(error)) else _worded(error)


def _worded(error: BaseException) -> str:
    try:
        # A loader that wraps a full disk in words of its own blames the files.
        error = next((each for each in causes(error) if isinstance(each, OSError) and each.errno in NO_ROOM), error)
        return f"{type(error).__name__}: {error}"[:2000].removesuffix(": ")
    except Exception:
        return type(error).__name__


def _missing(error: BaseException) -> list[str]:
    with contextlib.suppress(Exception):  # The error may be of the repository's own class.
        return missing_packages(error)
    return []


def _frames(error: BaseException) -> list[tuple[str, int]]:
    """The lines of repository code that the error passed through, innermost last."""
    frames = traceback.extract_tb(error.__traceback__)
    return [(Path(f.filename).name, f.lineno or 1) for f in frames if "transformers_modules" in f.filename]
