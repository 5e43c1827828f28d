"""Whether a patched copy is better than what it was made from, and in no way worse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tokaudit.report.finding import Finding
from tokaudit.report.model import CheckResult
from tokaudit.wording import listed


def faults(finding: Finding) -> list[tuple[str, str, str]]:
    """Not the fingerprint, which has the file: what remains of a finding may lie in another."""
    return [(finding.check, finding.kind, subject) for subject in finding.subjects or ("",)]


@dataclass(frozen=True)
class State:
    """What one audit showed. It outlives the workers."""

    checks: Mapping[str, CheckResult]
    findings: Sequence[Finding]
    vocabulary: Mapping[str, int]
    roles: Mapping[str, int]
    frame: object
    """The ids that are put around a text."""
    asked: Sequence[str] = ()
    """The files that the loaders asked for."""

    @property
    def ranks(self) -> dict[tuple[str, str, str], int]:
        ordered = sorted(self.findings, key=lambda finding: finding.severity.rank)
        return {fault: finding.severity.rank for finding in ordered for fault in faults(finding)}


def objections(before: State, after: State, tried: Sequence[Finding]) -> Iterator[str]:
    """Each reason not to keep the edits of `tried`, as words that follow "on a patched copy"."""
    old, new = before.ranks, after.ranks
    for id, check in after.checks.items():
        if before.checks[id].ran and not check.ran:
            yield f"{id} no longer runs: {(check.reason or '').removesuffix('.')}"
    for finding in after.findings:
        # A check that could not finish before, as under dropout, now sees what was there all along.
        is_new = any(old.get(fault, -1) < finding.severity.rank for fault in faults(finding))
        if is_new and not before.checks[finding.check].unfinished:
            yield f"{finding.check} reports {finding.kind}: {finding.message.removesuffix('.')}"
    for finding in tried:
        if any(new.get(fault, -1) >= finding.severity.rank for fault in faults(finding)):
            yield f"{finding.check} still reports {finding.kind}"
    edits = [edit for finding in tried for edit in finding.edits]
    spare = {text for edit in edits for text in edit.drops}
    if moved := sorted({text for text, _ in before.vocabulary.items() ^ after.vocabulary.items()} - spare):
        yield f"these tokens change their ids: {listed(moved)}"
    if changed := sorted({role for role, _ in before.roles.items() ^ after.roles.items()}):
        yield f"these roles go to other tokens: {listed(changed)}"
    if before.frame != after.frame and not any(edit.reframes for edit in edits):
        yield "other tokens are put around a text"
