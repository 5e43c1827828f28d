"""The interpreter that `--python` names."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tokaudit.core.errors import UsageError
from tokaudit.core.userfiles import expanded
from tokaudit.programs.environment import Python, shell_word

OLDEST = [3, 10]
_PLACES = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_PROBE = """import importlib.util, json, sys
print(json.dumps([sys.executable, sys.version_info[:2], bool(importlib.util.find_spec("pip"))]))"""
_REMEDY = "Give a Python 3.10 or later, or the folder of its environment."


def interpreter_in(folder: Path) -> Path | None:
    # Unlike Path's, this `isfile` does not raise on a folder that may not be read.
    return next((folder / place for place in _PLACES if os.path.isfile(folder / place)), None)  # noqa: PTH113


def existing_python(name: str, flag: str = "--python ") -> Python:
    """For an interpreter's path, its name on PATH, or an environment's folder. Raises UsageError."""
    path = expanded(name)
    found = interpreter_in(path) or shutil.which(name if name.startswith(".") else path)
    if not found:
        what = "holds no interpreter" if os.path.isdir(path) else "is not a program"  # noqa: PTH112
        raise UsageError(f"{flag}{name} {what if os.path.lexists(path) else 'does not exist'}. {_REMEDY}")
    try:
        # It is asked for its own path, since a pyenv shim cannot start in a worker's bare environment.
        command = [str(Path(found).absolute()), "-I", "-c", _PROBE]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        executable, version, has_pip = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, LookupError, TypeError, ValueError):
        raise UsageError(f"{flag}{name} does not run as Python 3. {_REMEDY}") from None
    if version < OLDEST:
        raise UsageError(f"{flag}{name} is Python {version[0]}.{version[1]}. {_REMEDY}")
    word = shell_word(executable)
    return Python(executable, f"{word} -m pip install" if has_pip else f"uv pip install --python {word}")
