"""Tokenizer code that `auto_map` takes from another repository, as in "org/repo--module.Class"."""

import shutil
from dataclasses import replace
from pathlib import Path

from tokaudit.errors import Unavailable, UsageError
from tokaudit.files.code import Code
from tokaudit.files.folder import Files
from tokaudit.options import Options
from tokaudit.snapshot.code import needed_by
from tokaudit.snapshot.copying import copy
from tokaudit.snapshot.model import ForeignCode, Snapshot, hash_files, private_root
from tokaudit.target.opening import open_source
from tokaudit.target.source import Source
from tokaudit.target.spec import Target, hub_target

_MAX_MODULES, _MAX_BYTES = 200, 20 * 2**20


def with_foreign_code(snapshot: Snapshot, target: Target, options: Options) -> Snapshot:
    """The snapshot with that code in a folder of its own, or with the reason why it could not be had."""
    repo_id, separator, inner = (Code(Files(snapshot.folder)).reference or "").partition("--")
    if not separator:
        return snapshot
    # The target's own files must not pass for the other repository's.
    snapshot = _without(snapshot, {name for name in snapshot.hashes if name.lower().startswith(f"{repo_id.lower()}@")})
    try:
        # As in transformers, a repository that names itself gets the revision that was asked for.
        other = hub_target(repo_id, snapshot.revision if repo_id == target.repo_id else None)
        return _fetched(snapshot, other, inner.rpartition(".")[0] + ".py", options)
    except UsageError:
        why = f"auto_map takes the tokenizer's code from {repo_id[:200]!r}, which is not a Hub id, so it was not read."
    except Unavailable as error:
        why = f"The tokenizer's code lives in another repository, {repo_id}, and could not be fetched. {error}"
    remedy = "To do without it, copy that code beside the tokenizer files and name it in auto_map."
    return replace(snapshot, code_unavailable=f"{why} {remedy}")


def _fetched(snapshot: Snapshot, other: Target, entry: str, options: Options) -> Snapshot:
    with private_root() as scratch, open_source(other, offline=options.offline) as source:
        if entry not in source.files:
            raise Unavailable(f"No file {entry[:200]!r} was found in it at commit {source.commit}.")
        modules = hash_files(scratch, _copy_modules(source, entry, scratch))
        code = ForeignCode(other.name, str(source.commit))
        try:
            shutil.copytree(scratch, snapshot.folder / code.folder)
        except OSError as error:
            shutil.rmtree(snapshot.folder / code.folder, ignore_errors=True)
            raise Unavailable(f"It could not be copied: {error.strerror or 'the write failed'}.") from error
    # Loading never imports the target's own copy of a module, and reading both would report each finding twice.
    snapshot = _without(snapshot, {name for name, digest in modules.items() if snapshot.hashes.get(name) == digest})
    hashes = {**snapshot.hashes, **{f"{code.folder}/{name}": digest for name, digest in modules.items()}}
    return replace(snapshot, hashes=dict(sorted(hashes.items())), foreign=code)


def _copy_modules(source: Source, entry: str, folder: Path) -> set[str]:
    """Only Python: transformers fetches nothing else from there."""
    modules = {name for name in source.files if name.endswith(".py")}
    copied: set[str] = set()
    pending = {entry}
    while pending := pending - copied:
        copied.add(name := min(pending))
        if len(copied) > _MAX_MODULES or sum(source.files[each] for each in copied) > _MAX_BYTES:
            raise Unavailable(f"It is past the limit of {_MAX_MODULES} modules or {_MAX_BYTES:,} bytes.")
        copy(source, name, folder)
        pending |= needed_by(name, (folder / name).read_bytes(), modules)
    return copied


def _without(snapshot: Snapshot, names: set[str]) -> Snapshot:
    for name in names:
        (snapshot.folder / name).unlink()
    hashes = {name: digest for name, digest in snapshot.hashes.items() if name not in names}
    return replace(snapshot, hashes=hashes, unread=tuple(sorted({*snapshot.unread, *names})))
