"""Copies a tokenizer's files out of a source."""

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Unavailable
from tokaudit.core.tempdirs import private_root
from tokaudit.source.files import restating
from tokaudit.source.files.names import OTHER_CONFIGS, is_wanted, is_weights, marks_a_tokenizer
from tokaudit.source.files.redirects import plain_name
from tokaudit.source.files.references import is_loader_config, path_settings, references
from tokaudit.source.snapshot.code import entry_modules, needed_by
from tokaudit.source.snapshot.rows import config_rows
from tokaudit.source.target import limits
from tokaudit.source.target.source import NotCached, Refused, Source

_TEMPLATES = "additional_chat_templates"
_ASKED_WEIGHTS_BYTES = 64 * 2**20
"""Up to this size, a file that is named like weights and that a loader asks for is taken to be its data."""


def has_tokenizer(source: Source) -> bool:
    if any(map(marks_a_tokenizer, _wanted(source))):
        return True
    # A tokenizer may be nothing but a class that config.json points to.
    has_code = any(name.endswith(".py") for name in source.files)
    named = references("config.json", read_object(source, "config.json")) if has_code else ()
    return bool(entry_modules((each for each in named if each.loader == "AutoTokenizer"), source.files))


def copy_tokenizer(source: Source, folder: Path, asked: Collection[str] = ()) -> set[str]:
    """Copy the vocabularies, the configs, what those name and what a loader `asked` for, and return their names."""
    if _TEMPLATES in source.files:  # A link to a folder outside is listed as a file, and reading it is refused.
        source.read(_TEMPLATES, 0, 1)
    wanted = _wanted(source)
    _require_totals(source, wanted)
    copied = {name for name in wanted if copy(source, name, folder)}
    configs = _configs(folder, copied)
    paths = {plain_name(path) for config in configs.values() for _, path in path_settings(config)}
    named = {name for name in paths & source.files.keys() if not is_weights(name)}
    _copy_with_imports(source, folder, copied, named, source.files)
    configs |= _configs(folder, copied - configs.keys())
    classes = [each for item in sorted(configs.items()) for each in references(*item)]
    own = entry_modules((each for each in classes if each.loader == "AutoTokenizer"), source.files)
    _copy_with_imports(source, folder, copied, own, source.files)
    for name in filter(is_weights, asked):
        limits.require(f"A loader asks for {name}, which has", source.files.get(name, 0), "bytes", _ASKED_WEIGHTS_BYTES)
    # The other classes are only read, so they need no data files. A cache that AutoTokenizer filled may lack them.
    modules = {name for name in source.files if name.endswith(".py")}
    others = entry_modules(classes, modules) | (source.files.keys() & asked)
    _copy_with_imports(source, folder, copied, others, modules, may_lack=True)
    return copied | _copy_restating(source, folder, copied)


def _copy_restating(source: Source, folder: Path, copied: Collection[str]) -> set[str]:
    """Only a file that restates something is kept, so that a report of scores or a log changes no audit."""
    kept = set()
    for name in [name for name in restating.candidates(source.files) if name not in copied][: restating.MOST_FILES]:
        with private_root() as scratch, suppress(NotCached, Refused):  # No loader needs it.
            if copy(source, name, scratch) and restating.restates(name, (scratch / name).read_bytes()):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(scratch / name, folder / name)
                kept.add(name)
    return kept


def uncached(source: Source, folder: Path, copied: set[str], asked: Collection[str]) -> set[str]:
    """The files that a loader reads and `copy_tokenizer` had to do without."""
    modules = {name for name in source.files if name.endswith(".py")}
    needed = source.files.keys() & asked
    if modules - copied:
        classes = [each for item in _configs(folder, copied).items() for each in references(*item)]
        needed |= entry_modules(classes, modules)
        for name in copied & modules:
            needed |= needed_by(name, (folder / name).read_bytes(), modules)
    return needed - copied


def _configs(folder: Path, copied: set[str]) -> dict[str, dict[str, Any]]:
    return {name: _object(folder / name) for name in sorted(filter(is_loader_config, copied))}


def _copy_with_imports(
    source: Source, folder: Path, copied: set[str], pending: set[str], among: Collection[str], may_lack: bool = False
) -> None:
    """Adds to `copied` the `pending` files, and those of `among` that the modules among them need."""
    tried = set(copied)
    while pending := pending - tried:
        _require_totals(source, copied | pending)
        tried.add(name := min(pending))
        with suppress(*[NotCached] * may_lack):
            if copy(source, name, folder):
                copied.add(name)
        if name in copied and name.endswith(".py"):
            pending |= needed_by(name, (folder / name).read_bytes(), among)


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
