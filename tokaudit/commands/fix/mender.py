"""Audits a target, tries the remedies on copies, and keeps those that hold."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from tokaudit.catalog.selection import checks_for
from tokaudit.commands.fix.editing import applied
from tokaudit.commands.fix.trial import Original
from tokaudit.commands.fix.verdict import State, new_findings, objections
from tokaudit.core.edit import Edit
from tokaudit.core.finding import Finding
from tokaudit.core.options import Options
from tokaudit.core.wording import listed
from tokaudit.run.session import Fetched, Session, asked_files, require_one_release
from tokaudit.source.target.spec import Target

MOST_FOLLOW_UPS = 3


@dataclass
class Outcome:
    state: State
    """The audit of the files as the patch leaves them."""
    mended: list[Finding] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)
    """A remedy, in words -> why it failed on a copy."""
    behaviour: Sequence[str] = ()
    """What the patch changes for those who use the tokenizer."""
    changes: Mapping[str, tuple[bytes, bytes]] = field(default_factory=dict)
    """File -> its content before and after."""

    @property
    def edits(self) -> list[Edit]:
        return [edit for finding in self.mended for edit in finding.edits]


def in_words(finding: Finding) -> str:
    return "; ".join(map(str, finding.edits))


def mend(session: Session, target: Target, options: Options) -> Outcome:
    """`options.select` narrows what is mended. Every check that is not skipped judges the result."""
    require_one_release(options)
    checks_for(options)
    session.warm_up(whole := replace(options, select=()))

    def attempt(fetched: Fetched, workers: ExitStack) -> tuple[tuple[Fetched, Original, State], Iterable[str]]:
        original = workers.enter_context(Original(session, fetched, options.selects))
        state = original.state(original.opened.audit, fetched.name)
        return (fetched, original, state), asked_files(original.opened.environment())

    with session.fetch_until_complete(target, whole, attempt) as (fetched, original, state):
        _improve(outcome := Outcome(state), original, options)
        patch = applied(fetched.files, outcome.edits)
        names = {given.name: given.file.name} if (given := fetched.snapshot.template) else {}
        outcome.changes = {names.get(name, name): (fetched.files.bytes(name), new) for name, new in patch.items()}
        return outcome


def _improve(outcome: Outcome, original: Original, options: Options) -> None:
    """Goes on until no remedy is left to try, since one can uncover another and a second run must find none."""

    def pending() -> dict[str, list[Finding]]:
        """The findings that each untried remedy should mend."""
        done, groups = {*map(in_words, outcome.mended), *outcome.rejected}, dict[str, list[Finding]]()
        for finding in outcome.state.findings:
            if _is_wanted(finding, options) and in_words(finding) not in done:
                groups.setdefault(in_words(finding), []).append(finding)
        return groups

    if len(groups := pending()) > 1:
        _attempt(outcome, original, [finding for group in groups.values() for finding in group])
    failed: set[str] = set()
    while groups := pending():
        remedy = min(groups, key=lambda each: each in failed)
        if objection := _attempt(outcome, original, groups[remedy]):
            outcome.rejected[remedy] = objection
            failed.add(remedy)


def _is_wanted(finding: Finding, options: Options) -> bool:
    name = f"{finding.check}/{finding.kind}"
    return options.selects(name) and (finding.is_fixable or (bool(finding.edits) and name in options.select))


def _attempt(outcome: Outcome, original: Original, findings: list[Finding]) -> str | None:
    """Adds these findings' edits to the outcome, or says why not.

    Where they leave another file out of step, and that has a remedy too, the two belong together.
    """
    together = ""
    for follow_ups in range(MOST_FOLLOW_UPS + 1):
        with original.patched([*outcome.mended, *findings]) as patched:
            caused = new_findings(outcome.state, patched.state)
            if caused and all(each.is_fixable for each in caused) and follow_ups < MOST_FOLLOW_UPS:
                findings = [*findings, *caused]
                together += f"with {listed(each.kind for each in caused)} mended as well, "
                continue
            if objection := next(objections(outcome.state, patched.state, findings), None):
                return together + objection
            if (behaviour := patched.behaviour()).harm:
                return together + behaviour.harm
        break
    outcome.state, outcome.behaviour = patched.state, behaviour.sentences
    outcome.mended += findings
    outcome.rejected.clear()  # What failed may hold on the new files.
    return None
