"""Copies a tokenizer's files out of a source."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tokaudit.errors import Unavailable
from tokaudit.files.names import OTHER_CONFIGS, is_wanted, marks_a_tokenizer
from tokaudit.snapshot.code import entry_modules, needed_by
from tokaudit.snapshot.model import private_root
from tokaudit.snapshot.rows import config_rows
from tokaudit.target import limits
from tokaudit.target.source import NotCached, Source

_TEMPLATES = "additional_chat_templates"


def has_tokenizer(source: Source) -> bool:
    if any(map(marks_a_tokenizer, _wanted(source))):
        return True
    # A tokenizer may be nothing but a class that config.json points to.
    has_code = any(name.endswith(".py") for name in source.files)
    return has_code and bool(entry_modules(read_object(source, "config.json"), source.files))


def copy_tokenizer(source: Source, folder: Path) -> set[str]:
    """Copy the vocabularies, the configs and the code that they name, and return their names."""
    if _TEMPLATES in source.files:  # A link to a folder outside is listed as a file, and reading it is refused.
        source.read(_TEMPLATES, 0, 1)
    wanted = _wanted(source)
    _require_totals(source, wanted)
    copied = {name for name in wanted if copy(source, name, folder)}
    pending: set[str] = set()
    for config in copied & {"tokenizer_config.json", "config.json"}:
        pending |= entry_modules(_object(folder / config), source.files)
    while pending := pending - copied - set(OTHER_CONFIGS):
        _require_totals(source, copied | pending)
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
    _require_size(name, source.files[name])
    try:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        source.copy(name, folder / name)
        _require_content(name, folder / name)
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


def _require_size(name: str, size: int) -> None:
    limits.require(f"{name} has", size, "bytes", limits.PYTHON_BYTES if name.endswith(".py") else limits.FILE_BYTES)


def _require_totals(source: Source, names: Collection[str]) -> None:
    """Goes by the listing, so that nothing is downloaded for an audit that will be refused."""
    remedy = "Audit a copy of the folder with only the files that the tokenizer needs."
    limits.require("The tokenizer has", len(names), "files", limits.FILES, remedy)
    sizes = {name: source.files[name] for name in sorted(names)}
    for name, size in sizes.items():
        _require_size(name, size)
    limits.require("The tokenizer's files have", sum(sizes.values()), "bytes in all", limits.TOTAL_BYTES, remedy)
    python = sum(size for name, size in sizes.items() if name.endswith(".py"))
    limits.require("The tokenizer's Python files have", python, "bytes in all", limits.PYTHON_BYTES, remedy)


def _require_content(name: str, path: Path) -> None:
    _require_size(name, path.stat().st_size)  # A listing may lack the size.
    if not name.endswith(".json"):
        limits.require(f"{name} has", path.read_bytes().count(b"\n"), "lines", limits.LINES)
        return
    limits.require_json(name, path.read_bytes())
    if name == "config.json" and (rows := config_rows(_object(path))):
        limits.require_rows(str(rows), rows.count)


def _wanted(source: Source) -> list[str]:
    # Other frameworks call their weights *.model too.
    return [
        name
        for name, size in sorted(source.files.items())
        if is_wanted(name) and (size <= limits.FILE_BYTES or name == "tokenizer.model" or not name.endswith(".model"))
    ]


def _object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
