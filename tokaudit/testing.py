"""For tests of checks. Every call in a process shares one launcher, so only the first pays for the imports."""

import atexit
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tokaudit.catalog.registry import Check, as_plugin
from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.report.model import AuditResult, CheckResult, Status
from tokaudit.run.auditor import audit_named
from tokaudit.run.folding import folded
from tokaudit.run.session import Session, require_one_release
from tokaudit.source.files.names import is_weights

__all__ = ["changed", "run_audit", "run_check"]

Folder = str | os.PathLike[str]
Change = str | bytes | Mapping[str, Any] | Callable[[Any], object] | None
"""A file's new content, keys to set in its JSON, a function that edits its JSON in place, or None to delete it."""

_LONGEST_HEADER = 100_000_000  # safetensors' own limit


def run_check(
    check: Check | str, target: Folder, *, files: Mapping[str, Change] | None = None, **options: Any
) -> CheckResult:
    """Run one check, or the one with this id. With `files`, the target is a folder and a changed copy is audited.

    A crash raises AssertionError and a missing target raises Unavailable, so that neither looks like no findings.
    """
    if files:
        with changed(target, files) as copy:
            return run_check(check, copy, **options)
    own = isinstance(check, Check)
    result = run_audit(target, [check] if isinstance(check, Check) else (), **options, select=() if own else (check,))
    if result.reason is not None:
        raise Unavailable(result.reason)
    outcome = result.check(check.id if isinstance(check, Check) else check)
    # A check that crashed after a finding has failed, and has the crash as its reason.
    if Status.ERROR in (outcome.status, outcome.otherwise):
        raise AssertionError(f"{outcome.id}: {outcome.reason}")
    return outcome


def run_audit(target: Folder, checks: Sequence[Check] = (), **options: Any) -> AuditResult:
    """Run these checks as plugins, or else the installed ones. No config or baseline applies."""
    require_one_release(given := Options(**options))
    (result,) = audit_named(_session(), os.fspath(target), given, list(map(as_plugin, checks)), split=False)
    return replace(result, checks=folded(result.checks, given.fail_on))


@contextmanager
def changed(folder: Folder, files: Mapping[str, Change]) -> Iterator[Path]:
    """A temporary copy of a folder with these files changed. Of weights it has only the safetensors headers.

    Every value in those files is zero, which a check of the rows takes for no weights at all, and skips.
    """
    source = Path(folder).expanduser()
    if not source.is_dir():
        raise UsageError(f"Files can be changed only in a folder, and {folder} is none. Download the tokenizer first.")
    with TemporaryDirectory(prefix="tokaudit-test-") as name:
        copy = Path(name).resolve()
        _copy(source, copy)
        for file, change in files.items():
            if not (path := (copy / file).resolve()).is_relative_to(copy):
                raise UsageError(f"{file} lies outside the folder. Name a file relative to it.")
            _change(path, change)
        yield copy


@cache
def _session() -> Session:
    atexit.register((session := Session()).close)
    return session


def _copy(source: Path, copy: Path) -> None:
    for parent, folders, names in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith(".")]
        (home := copy / Path(parent).relative_to(source)).mkdir(exist_ok=True)
        for file in filter(Path.is_file, (Path(parent, name) for name in names)):
            if file.suffix == ".safetensors":
                with file.open("rb") as old, (home / file.name).open("wb") as new:
                    new.write(length := old.read(8))
                    new.write(old.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER)))
                    new.truncate(file.stat().st_size)
            elif not is_weights(file.name):
                shutil.copyfile(file, home / file.name)


def _change(path: Path, change: Change) -> None:
    if change is None:
        path.unlink()
        return
    if not isinstance(change, str | bytes):
        data = json.loads(path.read_bytes()) if path.exists() else {}
        if isinstance(change, Mapping):
            data.update(change)
        else:
            change(data)
        change = json.dumps(data, indent=2) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(change.encode() if isinstance(change, str) else change)
