"""Copy what an audit needs out of a target."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokaudit.errors import Unavailable
from tokaudit.options import Options
from tokaudit.snapshot.code import entry_modules, needed_by
from tokaudit.snapshot.model import Snapshot, hash_files, private_root
from tokaudit.snapshot.names import OTHER_CONFIGS, is_wanted, marks_a_tokenizer
from tokaudit.snapshot.tables import read_tables
from tokaudit.target.opening import open_source
from tokaudit.target.source import NotCached, Source
from tokaudit.target.spec import Target

# The largest real vocabularies take tens of megabytes.
_MAX_FILE_BYTES = 512 * 2**20
_SUGGESTIONS = 4


@contextmanager
def take_snapshot(target: Target, options: Options) -> Iterator[Snapshot]:
    """A private copy of the target's tokenizer, removed on exit. Raises Unavailable if there is none to be had."""
    with private_root() as root:
        name = target.repo_id or "model"
        folder = root / name
        folder.mkdir(parents=True)
        with open_source(target, offline=options.offline) as source:
            copied = _copy_tokenizer(target, source, folder)
            unread = tuple(sorted(source.files.keys() - copied))
            snapshot = Snapshot(root, name, hash_files(folder, copied), unread, read_tables(source), source.commit)
        yield snapshot


def _copy_tokenizer(target: Target, source: Source, folder: Path) -> set[str]:
    # Other frameworks call their weights *.model too.
    wanted = [
        name
        for name, size in sorted(source.files.items())
        if is_wanted(name) and (size <= _MAX_FILE_BYTES or name == "tokenizer.model" or not name.endswith(".model"))
    ]
    if not any(map(marks_a_tokenizer, wanted)) and not _names_tokenizer_code(source):
        raise Unavailable(_no_tokenizer(target, source))
    copied = {name for name in wanted if _copy(source, name, folder)}

    pending: set[str] = set()
    for config in copied & {"tokenizer_config.json", "config.json"}:
        pending |= entry_modules(_json(folder / config), source.files)
    while pending := pending - copied - set(OTHER_CONFIGS):
        name = min(pending)
        _copy(source, name, folder)
        copied.add(name)
        if name.endswith(".py"):
            pending |= needed_by(name, (folder / name).read_bytes(), source.files)
    return copied


def _names_tokenizer_code(source: Source) -> bool:
    """A tokenizer may be nothing but a class that config.json points to."""
    if "config.json" not in source.files or not any(name.endswith(".py") for name in source.files):
        return False
    with private_root() as scratch:
        _copy(source, "config.json", scratch)
        return bool(entry_modules(_json(scratch / "config.json"), source.files))


def _copy(source: Source, name: str, folder: Path) -> bool:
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


def _json(path: Path) -> object:
    """A broken config names no code. Reporting it is the `load` check's job."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None


def _no_tokenizer(target: Target, source: Source) -> str:
    where = f"the subfolder {target.subfolder} of {target.name}" if target.subfolder else target.name
    prefix = f"{target.subfolder}/" if target.subfolder else ""
    paths = (name.rpartition("/") for name in source.files)
    folders = {prefix + folder for folder, _, base in paths if folder and marks_a_tokenizer(base)}
    if folders:
        nearest = sorted(folders, key=lambda folder: (folder.count("/"), folder))[:_SUGGESTIONS]
        remedy = "Try " + " or ".join(f"--subfolder {shlex.quote(folder)}" for folder in nearest) + "."
    elif "adapter_config.json" in source.files:
        remedy = "It is an adapter: audit the base model that its adapter_config.json names."
    else:
        remedy = "Give a folder or repository with tokenizer.json, tokenizer_config.json or a vocabulary file."
    return f"There is no tokenizer in {where}. {remedy}"
