"""Code that `auto_map` takes from another repository, as in "org/repo--module.Class"."""

import shutil
from dataclasses import replace
from pathlib import Path

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.source.files.code import Code
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.code import needed_by
from tokaudit.source.snapshot.copying import copy
from tokaudit.source.snapshot.model import ForeignCode, Snapshot, hash_files
from tokaudit.source.target.opening import open_source
from tokaudit.source.target.source import Source
from tokaudit.source.target.spec import Target, hub_target

_MAX_REPOSITORIES, _MAX_MODULES, _MAX_BYTES = 8, 200, 20 * 2**20


def with_foreign_code(snapshot: Snapshot, target: Target, options: Options) -> Snapshot:
    """The snapshot with each such repository's code in a folder of its own, or with why it could not be had."""
    code = Code(Files(snapshot.folder))
    own = next((each for each in code.references if each.text == code.reference), None)
    # The target's own files must not pass for another repository's.
    homes = tuple(f"{each.repo_id.lower()}@" for each in code.references if each.repo_id is not None)
    snapshot = _without(snapshot, {name for name in snapshot.hashes if name.lower().startswith(homes)})
    for number, (repo_id, modules) in enumerate(_wanted_modules(code, options).items()):
        needed = f"{own.module}.py" if own and own.repo_id == repo_id else None
        try:
            if number >= _MAX_REPOSITORIES and not needed:
                raise Unavailable(f"It is past the limit of {_MAX_REPOSITORIES} repositories.")
            # As in transformers, a repository that names itself gets the revision that was asked for.
            other = hub_target(repo_id, snapshot.revision if repo_id == target.repo_id else None)
            snapshot = _fetched(snapshot, other, modules, needed, options)
        except (UsageError, Unavailable) as error:
            snapshot = _lacking(snapshot, repo_id, error, is_tokenizer=bool(needed))
    if any(each.repo_id is None for each in code.references):
        return snapshot
    return _without(snapshot, _own_copies(snapshot))


def _wanted_modules(code: Code, options: Options) -> dict[str, set[str]]:
    """By repository. Classes other than the tokenizer's are only read, and only by a security review."""
    reviews = options.profile == "security" or bool(options.select)
    entries: dict[str, set[str]] = {}
    for each in code.references:
        if each.repo_id is not None and (reviews or each.text == code.reference):
            entries.setdefault(each.repo_id, set()).add(f"{each.module}.py")
    return entries


def _own_copies(snapshot: Snapshot) -> set[str]:
    """Loading never imports the target's own copy of a module, and reading both would report each finding twice."""
    return {
        name
        for name, digest in snapshot.hashes.items()
        if any(snapshot.hashes.get(f"{each.folder}/{name}") == digest for each in snapshot.all_foreign)
    }


def _lacking(snapshot: Snapshot, repo_id: str, error: Exception, is_tokenizer: bool) -> Snapshot:
    what = "tokenizer's code" if is_tokenizer else "code of a config or processor"
    if isinstance(error, UsageError):
        why = f"auto_map takes the {what} from {repo_id[:200]!r}, which is not a Hub id, so it was not read."
    else:
        why = f"The {what} lives in another repository, {repo_id}, and could not be fetched. {error}"
    why += " To do without it, copy that code beside the tokenizer files and name it in auto_map."
    snapshot = replace(snapshot, unfetched={**snapshot.unfetched, f"{repo_id}--*.py": why})
    return replace(snapshot, code_unavailable=why) if is_tokenizer else snapshot


def _fetched(snapshot: Snapshot, other: Target, entries: set[str], needed: str | None, options: Options) -> Snapshot:
    """`needed` is the tokenizer's module, if that is among the `entries`."""
    with private_root() as scratch, open_source(other, offline=options.offline) as source:
        if needed and needed not in source.files:
            raise Unavailable(f"No file {needed[:200]!r} was found in it at commit {source.commit}.")
        modules = hash_files(scratch, _copy_modules(source, entries & source.files.keys(), scratch))
        code = ForeignCode(other.name, str(source.commit))
        try:
            shutil.copytree(scratch, snapshot.folder / code.folder)
        except OSError as error:
            shutil.rmtree(snapshot.folder / code.folder, ignore_errors=True)
            raise Unavailable(f"It could not be copied: {error.strerror or 'the write failed'}.") from error
    hashes = {**snapshot.hashes, **{f"{code.folder}/{name}": digest for name, digest in modules.items()}}
    absent = {f"{other.name}--{name}": "That repository lacks it." for name in sorted(entries - modules.keys())}
    snapshot = replace(snapshot, hashes=dict(sorted(hashes.items())), unfetched={**snapshot.unfetched, **absent})
    return replace(snapshot, foreign=code) if needed else replace(snapshot, other_code=(*snapshot.other_code, code))


def _copy_modules(source: Source, pending: set[str], folder: Path) -> set[str]:
    """Only Python: transformers fetches nothing else from there."""
    modules = {name for name in source.files if name.endswith(".py")}
    copied: set[str] = set()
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
