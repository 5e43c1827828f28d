"""Whether the audit of a patched copy is better than that of what it was made from, and in no way worse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tokaudit.core.finding import Finding
from tokaudit.report.model import CheckResult


def faults(finding: Finding) -> list[tuple[str, str, str]]:
    """Not the fingerprint, which has the file: what remains of a finding may lie in another."""
    return [(finding.check, finding.kind, subject) for subject in finding.subjects or ("",)]


@dataclass(frozen=True)
class State:
    """What one audit showed. It outlives the workers."""

    checks: Mapping[str, CheckResult]
    findings: Sequence[Finding]

    @property
    def ranks(self) -> dict[tuple[str, str, str], int]:
        ordered = sorted(self.findings, key=lambda finding: finding.severity.rank)
        return {fault: finding.severity.rank for finding in ordered for fault in faults(finding)}


def new_findings(before: State, after: State) -> list[Finding]:
    """Those that appear, gain a subject or get graver."""
    old = before.ranks
    return [
        finding
        for finding in after.findings
        if any(old.get(fault, -1) < finding.severity.rank for fault in faults(finding))
        # A check that could not run before, as under dropout, now sees what was there all along.
        and before.checks[finding.check].ran
    ]


def objections(before: State, after: State, tried: Sequence[Finding]) -> Iterator[str]:
    """Each reason not to keep the edits of `tried`, as words that follow "on a patched copy"."""
    for id, check in after.checks.items():
        if before.checks[id].ran and not check.ran:
            yield f"{id} no longer runs: {(check.reason or '').removesuffix('.')}"
    for finding in new_findings(before, after):
        yield f"{finding.check} reports {finding.kind}: {finding.message.removesuffix('.')}"
    # A note has no lower level to go to, so what is left of it must have no edit.
    left = State({}, [each for each in after.findings if each.edits or each.severity.rank]).ranks
    for finding in tried:
        if any(left.get(fault, -1) >= finding.severity.rank for fault in faults(finding)):
            yield f"{finding.check} still reports {finding.kind}"
