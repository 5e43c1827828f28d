"""What a worker tells the parent of an exception."""

import contextlib
import importlib.util
import re
import traceback
from pathlib import Path
from typing import Any


def load_error(error: BaseException) -> dict[str, Any]:
    """The reply to a load that raised."""
    return {"error": described(error), "missing": _missing_packages(error), "frames": _frames(error)}


def described(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"[:2000].removesuffix(": ")
    except Exception:
        return type(error).__name__


def _missing_packages(error: BaseException) -> list[str]:
    """The top-level packages whose absence caused this error."""
    if not isinstance(error, ImportError):
        return []
    names = [error.name.partition(".")[0]] if isinstance(error, ModuleNotFoundError) and error.name else []
    # transformers looks for the imports of repository code itself, and names them only in its message.
    for listed in re.findall(r"pip install ([\w.\- ]+)", str(error)):
        names += listed.split()
    names += re.findall(r"requires the (?:Py)?(\w+) library", str(error))
    absent = []
    for name in dict.fromkeys(names):
        with contextlib.suppress(Exception):
            if importlib.util.find_spec(name.replace("-", "_")) is None:
                absent.append(name)
    return absent


def _frames(error: BaseException) -> list[tuple[str, int]]:
    """The lines of repository code that the error passed through, innermost last."""
    frames = traceback.extract_tb(error.__traceback__)
    return [(Path(f.filename).name, f.lineno or 1) for f in frames if "transformers_modules" in f.filename]
