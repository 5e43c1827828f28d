"""What a worker tells the parent of an exception."""

import contextlib
import errno
import traceback
from pathlib import Path
from typing import Any

from .absent import causes, missing_packages
from .transformers_internals import CODE_PACKAGE, BrokenHook

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def described(error: BaseException) -> dict[str, Any]:
    """Its type, its words, and the absent modules that caused it."""
    if isinstance(error, BrokenHook):
        return {"broken_hook": error.part}
    found = {"exception": type(error).__name__, "words": "", "missing": []}
    with contextlib.suppress(Exception):  # The error may be of the repository's own class.
        found["missing"] = missing_packages(error)
    with contextlib.suppress(Exception):
        # A loader that wraps a full disk in words of its own blames the files.
        error = next((each for each in causes(error) if isinstance(each, OSError) and each.errno in NO_ROOM), error)
        found |= {"exception": type(error).__name__, "words": str(error)[:2000]}
    return found


def repository_frames(error: BaseException) -> list[tuple[str, int]]:
    """The lines of repository code that the error passed through, innermost last."""
    frames = traceback.extract_tb(error.__traceback__)
    return [(Path(frame.filename).name, frame.lineno or 1) for frame in frames if CODE_PACKAGE in frame.filename]
