"""Copies a tokenizer's files out of a source."""

import json
from pathlib import Path
from typing import Any

from tokaudit.errors import Unavailable
from tokaudit.snapshot.code import entry_modules, needed_by
from tokaudit.snapshot.model import private_root
from tokaudit.snapshot.names import OTHER_CONFIGS, is_wanted, marks_a_tokenizer
from tokaudit.target.source import NotCached, Source

# The largest real vocabularies take tens of megabytes.
_MAX_FILE_BYTES = 512 * 2**20


def has_tokenizer(source: Source) -> bool:
    if any(map(marks_a_tokenizer, _wanted(source))):
        return True
    # A tokenizer may be nothing but a class that config.json points to.
    has_code = any(name.endswith(".py") for name in source.files)
    return has_code and bool(entry_modules(read_object(source, "config.json"), source.files))


def copy_tokenizer(source: Source, folder: Path) -> set[str]:
    """Copy the vocabularies, the configs and the code that they name, and return their names."""
    copied = {name for name in _wanted(source) if copy(source, name, folder)}
    pending: set[str] = set()
    for config in copied & {"tokenizer_config.json", "config.json"}:
        pending |= entry_modules(_object(folder / config), source.files)
    while pending := pending - copied - set(OTHER_CONFIGS):
        name = min(pending)
        copy(source, name, folder)
        copied.add(name)
        if name.endswith(".py"):
            pending |= needed_by(name, (folder / name).read_bytes(), source.files)
    return copied


def copy(source: Source, name: str, folder: Path) -> bool:
    """Whether the source has this file, which is then in `folder`."""
    if name not in source.files:
        return False
    if source.files[name] > _MAX_FILE_BYTES:
        raise Unavailable(
            f"{name} has {source.files[name]:,} bytes, and a tokenizer's file may have {_MAX_FILE_BYTES:,}. "
            "Check that it is the right file, or audit a copy of the folder without it."
        )
    try:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        source.copy(name, folder / name)
    except OSError as error:
        raise Unavailable(f"{name} could not be copied: {error.strerror}. Check TMPDIR and its free room.") from error
    except NotCached:
        if name not in OTHER_CONFIGS:
            raise
        return False
    return True


def read_object(source: Source, name: str) -> dict[str, Any]:
    """A JSON file's object; empty if it is missing or broken. Reporting that is the `load` check's job."""
    with private_root() as scratch:
        return _object(scratch / name) if copy(source, name, scratch) else {}


def _wanted(source: Source) -> list[str]:
    # Other frameworks call their weights *.model too.
    return [
        name
        for name, size in sorted(source.files.items())
        if is_wanted(name) and (size <= _MAX_FILE_BYTES or name == "tokenizer.model" or not name.endswith(".model"))
    ]


def _object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
