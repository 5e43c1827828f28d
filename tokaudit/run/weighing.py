"""Lowers a finding to a note where it does this model's users no harm, is beyond reach, or repeats another."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tokaudit.core.finding import Finding, Severity, Use
from tokaudit.report.model import CheckResult

_LACKING = {
    Use.GENERATE: "writes no text token by token",
    Use.DECODE: "never decodes",
    Use.CHAT: "has no chat format",
    Use.EMBED: "makes no embeddings",
    Use.TRANSCRIBE: "transcribes nothing",
    Use.SEE: "takes no images",
    Use.HEAR: "takes no sound",
    Use.SPEAK: "does not speak",
}


def weighed(finding: Finding, uses: Callable[[], frozenset[Use]]) -> Finding:
    """The finding at the level that its harm to this model calls for."""
    if finding.severity is not Severity.NOTE and finding.affects and finding.affects not in uses():
        return _as_note(finding, f"That is harmless here, since this model {_LACKING[finding.affects]}.")
    if finding.severity is Severity.WARNING and finding.upstream:
        return _as_note(finding, f"The cause lies in {finding.upstream}, and no change to these files mends it.")
    return finding


def without_repeats(results: Sequence[CheckResult], fail_on: Severity) -> list[CheckResult]:
    """One harm, one finding. A finding gives way only to one that is as grave, so the verdict never changes."""
    findings = [list(result.findings) for result in results]
    for own in findings:
        for index, finding in enumerate(own):
            if finding.severity is not Severity.NOTE and (name := _repeated(finding, findings)):
                own[index] = _as_note(finding, f"It has the same cause as {name}: mend that.")
    return [result.judged(own, fail_on) for result, own in zip(results, findings, strict=True)]


def _repeated(finding: Finding, findings: Sequence[Sequence[Finding]]) -> str | None:
    others = (other for own in findings for other in own if other is not finding)
    as_grave = {f"{other.check}/{other.kind}" for other in others if other.severity.rank >= finding.severity.rank}
    return next((name for name in finding.same_as if name in as_grave), None)


def _as_note(finding: Finding, why: str) -> Finding:
    message = finding.message.rstrip()
    return replace(finding, severity=Severity.NOTE, message=f"{message}{'' if message.endswith('.') else '.'} {why}")
