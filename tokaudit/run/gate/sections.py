"""Which section of a baseline belongs to which audit, by names that hold in any checkout."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from tokaudit.core.errors import TokauditError
from tokaudit.core.options import Options
from tokaudit.report.model import AuditResult
from tokaudit.run.gate.baseline import Key
from tokaudit.source.target.spec import parse_target

ROOT = "."
"""The name of the checkout itself, whose folder is called whatever its clone was."""

Place = Path | str
"""A folder or a Hub id, or a GGUF file in one."""


def section_keys(audits: Sequence[AuditResult], known: Collection[Key], *, writing: bool = False) -> list[Key]:
    """A key for each of these available audits: one of `known` where it has one, else a new one."""
    places = [_place(audit.target) for audit in audits]
    names = _names(list(dict.fromkeys(places)), {key.target for key in known}, writing)
    keys = [Key(names[place], audit.subfolder or "") for place, audit in zip(places, audits, strict=True)]
    tokenizers = {key._replace(transformers="") for key in known}
    if len(set(keys)) == len(tokenizers) == 1:  # `repo/tokenizer` is also `repo --subfolder tokenizer`.
        (only,) = tokenizers
        if only.target == keys[0].target and not (only.subfolder and keys[0].subfolder):
            keys = [only] * len(keys)
    return [key._replace(transformers=audit.requested or "") for key, audit in zip(keys, audits, strict=True)]


def stand_ins(key: Key, audit: AuditResult) -> list[Key]:
    """Where a baseline lacks `key`: the section of the release that ran, then the one written without a release."""
    return [key._replace(transformers=release) for release in (audit.environment.get("transformers") or "", "")]


def _place(name: str) -> Place:
    try:
        target = parse_target(name, Options())
    except TokauditError:  # A tokenizer in memory has only its name.
        return name
    if target.path:
        return target.path / (target.file or "")
    return "/".join(filter(None, [target.repo_id, target.file])) or target.name


def _names(places: Sequence[Place], known: Collection[str], writing: bool) -> dict[Place, str]:
    if len(places) == len(known) == 1:
        (place,), (only,) = places, known
        if not (writing and _names_another(only, place)):
            return {place: only}
    spellings = {place: _spellings(place, places) for place in places}
    names = {}
    for place, own in spellings.items():
        taken = {name for other in places if other != place for name in spellings[other]}
        unique = [name for name in own if name not in taken] or own[-1:]
        names[place] = next((name for name in reversed(unique) if name in known), unique[0])
    return names


def _names_another(name: str, place: Place) -> bool:
    """Whether the name is a second target's, and not what this one was called before."""
    if isinstance(place, str):
        return "/" in name and name != place
    if name == ROOT or name in _spellings(place, [place]):
        return False
    folders = (Path(name), place.parent / name)
    return any(os.path.exists(each) and not each.samefile(place) for each in folders)  # noqa: PTH110 - never raises


def _spellings(place: Place, places: Sequence[Place]) -> list[str]:
    """Shortest first."""
    if isinstance(place, str):
        return [place]
    endings = ["/".join(place.parts[-count:]) for count in range(1, len(place.parts))]
    holds_another = any(isinstance(other, Path) and place in other.parents for other in places)
    return [ROOT, *endings] if holds_another or place == Path.cwd().resolve() else endings or [ROOT]
