"""Whether a patched copy is better than what it was made from, and in no way worse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tokaudit.auditing.findings import listed
from tokaudit.fix.edits import Edit
from tokaudit.report.finding import Finding
from tokaudit.report.model import CheckResult


@dataclass(frozen=True)
class Item:
    """A finding, and the edits that should mend it."""

    check: str
    finding: Finding
    edits: tuple[Edit, ...] = ()

    @property
    def faults(self) -> list[tuple[str, str, str]]:
        """Not the fingerprint, which has the file: what remains of a finding may lie in another."""
        return [(self.check, self.finding.kind, subject) for subject in self.finding.subjects or ("",)]


@dataclass(frozen=True)
class State:
    """What one audit showed. It outlives the workers."""

    checks: Mapping[str, CheckResult]
    items: Sequence[Item]
    vocabulary: Mapping[str, int]
    roles: Mapping[str, int]
    frame: object
    """The ids that are put around a text."""

    @property
    def ranks(self) -> dict[tuple[str, str, str], int]:
        ordered = sorted(self.items, key=lambda item: item.finding.severity.rank)
        return {fault: item.finding.severity.rank for item in ordered for fault in item.faults}


def objections(before: State, after: State, tried: Sequence[Item]) -> Iterator[str]:
    """Each reason not to keep the edits of `tried`, as words that follow "on a patched copy"."""
    old, new = before.ranks, after.ranks
    for id, check in after.checks.items():
        if before.checks[id].ran and not check.ran:
            yield f"{id} no longer runs: {(check.reason or '').removesuffix('.')}"
    for item in after.items:
        # A check that could not finish before, as under dropout, now sees what was there all along.
        is_new = any(old.get(fault, -1) < item.finding.severity.rank for fault in item.faults)
        if is_new and not before.checks[item.check].unfinished:
            yield f"{item.check} reports {item.finding.kind}: {item.finding.message.removesuffix('.')}"
    for item in tried:
        if any(new.get(fault, -1) >= item.finding.severity.rank for fault in item.faults):
            yield f"{item.check} still reports {item.finding.kind}"
    # Only a token past the table may go.
    spare = {text for item in tried if item.finding.kind.endswith("past-table") for text in item.finding.subjects}
    if moved := sorted({text for text, _ in before.vocabulary.items() ^ after.vocabulary.items()} - spare):
        yield f"these tokens change their ids: {listed(moved)}"
    if changed := sorted({role for role, _ in before.roles.items() ^ after.roles.items()}):
        yield f"these roles go to other tokens: {listed(changed)}"
    if before.frame != after.frame and all(item.finding.kind != "post-processor-id" for item in tried):
        yield "other tokens are put around a text"
