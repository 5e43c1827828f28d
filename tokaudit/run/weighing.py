"""Lowers a finding to a note where it does this model's users no harm, or is beyond the publisher's reach."""

from collections.abc import Callable
from dataclasses import replace

from tokaudit.core.finding import Finding, Severity, Use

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
        return as_note(finding, f"That is harmless here, since this model {_LACKING[finding.affects]}.")
    if finding.severity is Severity.WARNING and finding.upstream:
        return as_note(finding, f"The cause lies in {finding.upstream}, and no change to these files mends it.")
    return finding


def as_note(finding: Finding, why: str) -> Finding:
    message = finding.message.rstrip()
    return replace(finding, severity=Severity.NOTE, message=f"{message}{'' if message.endswith('.') else '.'} {why}")
