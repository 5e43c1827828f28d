"""One harm, one finding: a finding that follows from another's cause becomes a note that names the other.

A repeat gives way only to a finding that is as grave, so folding alone turns no failure into a pass. It shares that
finding's fate: a user who has ignored a defect, or lowered its level, has accepted its repeats and nothing else.
"""

from collections.abc import Sequence
from dataclasses import replace

from tokaudit.core.finding import Cause, Finding, Severity
from tokaudit.report.model import CheckResult
from tokaudit.run.weighing import as_note


def folded(results: Sequence[CheckResult], fail_on: Severity) -> tuple[CheckResult, ...]:
    """The results of one audit with the repeats folded. Call it once, after any ignores and baseline."""
    findings = [finding for result in results for finding in result.findings]
    roots = _roots(findings)
    shown = (each if root is each else _as_repeat(each, root) for each, root in zip(findings, roots, strict=True))
    return tuple(result.judged([next(shown) for _ in result.findings], fail_on) for result in results)


def _roots(findings: Sequence[Finding]) -> list[Finding]:
    """For each finding, the one at the start of its chain of causes. Of a circle, one stays."""
    roots = list(findings)
    for finding in findings:
        nearer = (root for other, root in zip(findings, roots, strict=True) if _repeats(finding, other))
        if candidates := [root for root in nearer if root is not finding]:
            chosen = min(candidates, key=lambda root: root.ignored is not None)
            roots = [chosen if root is finding else root for root in roots]
    return roots


def _repeats(finding: Finding, other: Finding) -> bool:
    # A level that the config sets for the repeat itself stays.
    if finding.severity is Severity.NOTE or finding.own_severity:
        return False
    is_as_grave = (other.own_severity or other.severity).rank >= finding.severity.rank
    return is_as_grave and any(cause.covers(followed) for followed in finding.follows for cause in _causes(other))


def _causes(finding: Finding) -> tuple[Cause, ...]:
    shown = [Cause(finding.location.file, subjects=finding.subjects)] if finding.location else []
    return *finding.stands_at, *shown


def _as_repeat(finding: Finding, root: Finding) -> Finding:
    note = as_note(finding, f"It has the same cause as {root.check}/{root.kind}: mend that.")
    return replace(note, ignored=finding.ignored or root.ignored)
