"""Extends `loader-parity` to the other releases of transformers, which are loaders too."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from tokaudit.auditing.audit import Audit
from tokaudit.auditing.registry import Check
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.errors import Blocked, Skip
from tokaudit.report.finding import Finding, Witness
from tokaudit.versions.comparison import Comparison
from tokaudit.versions.referee import Ruling
from tokaudit.wording import listed

HOST = "loader-parity"


def across_releases(check: Check, release: str, loaded: Callable[[], Mapping[str, Tokenizer]]) -> Check:
    """The check, extended if it is HOST. `loaded` gives the tokenizer under each release that can load it."""

    def extended(audit: Audit) -> Iterator[Finding]:
        found: list[Finding] = []
        ending: Exception | None = None
        try:
            found += check.function(audit) or ()
        except Exception as why:
            ending = why
        tokenizers = loaded() if isinstance(ending, Blocked | Skip | None) else {}
        is_random = any(each.pipeline.get("model", {}).get("dropout") for each in tokenizers.values())
        if release in tokenizers and len(tokenizers) > 1 and not is_random:
            audit.measure(compared_with_transformers=[each for each in tokenizers if each != release])
            ending = None if isinstance(ending, Skip) else ending
            try:
                comparison = Comparison(audit, release, tokenizers)
                for new in comparison.findings():
                    _add(found, new, comparison.rulings[new.kind])
            except Exception as why:  # What was found until then still counts.
                ending = why
        yield from found
        if ending:
            raise ending

    return replace(check, function=extended) if check.id == HOST else check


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
