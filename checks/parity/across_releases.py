"""Joins what differs between releases of transformers to what differs between the loaders of one release."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tokaudit import Audit, Blocked, Finding, Skip, Witness, listed

from .referee import Referee, Ruling
from .releases import against_releases


def with_releases(audit: Audit, within: Iterable[Finding]) -> Iterator[Finding]:
    """The findings `within` this release, then those against the others that `--transformers` names."""
    release, tokenizers = audit.release, audit.releases
    others = [each for each in tokenizers if each != release]
    if not release or release not in tokenizers or not others or any(map(audit.randomness, tokenizers.values())):
        yield from within
        return
    found: list[Finding] = []
    try:
        _collect(audit, within, found)
        audit.measure(compared_with_transformers=others)
        for new, ruling in against_releases(audit, Referee(audit, release, tokenizers)):
            _add(found, new, ruling)
    finally:  # What was found before a failure still counts.
        yield from found


def _collect(audit: Audit, within: Iterable[Finding], found: list[Finding]) -> None:
    """The releases can be compared even where this one has no second loader, or cannot run it."""
    try:
        found.extend(within)
    except Blocked as why:
        audit.block(str(why))
    except Skip:
        pass


def _add(found: list[Finding], new: Finding, ruling: Ruling) -> None:
    """One cause is one finding: one that has the same witness only gains the rows of the other releases."""
    for index, old in enumerate(found):
        ours, theirs = old.witness, new.witness
        if (
            ruling.source
            and new.kind == f"version-{old.kind}"
            and old.severity.rank >= new.severity.rank
            and ours
            and theirs
            and _same_input(ours, theirs)
        ):
            rows = [row for row in theirs.results if row.rpartition("@")[2] in ruling.others]
            results = {**ours.results, **{row: theirs.results[row] for row in rows}}
            pieces = {**ours.pieces, **{row: theirs.pieces[row] for row in rows if row in theirs.pieces}}
            found[index] = replace(
                old,
                message=f"{old.message}. Under transformers {listed(ruling.others)}, the ids follow {ruling.source}",
                fix=f"{old.fix} Or {new.fix[0].lower()}{new.fix[1:]}",
                witness=replace(ours, results=results, pieces=pieces),
            )
            return
    found.append(new)


def _same_input(within: Witness, across: Witness) -> bool:
    """Within a release, a conversation is shown as its rendered prompt, which gives the same ids."""
    if across.messages is not None:
        return next(iter(across.results.values()), None) in within.results.values()
    return within.text is not None and within.text == across.text
