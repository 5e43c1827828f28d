"""Runs a check on each of a target's chat formats."""

from collections.abc import Callable, Iterable, Iterator

from tokaudit import Audit, Blocked, Finding, Skip
from tokaudit.facts.chat.format import Format

from .mending import with_edits


def for_each_format(audit: Audit, findings: Callable[[Format], Iterable[Finding]]) -> Iterator[Finding]:
    """What `findings` gives for each format. Copies mostly share their text, so each fault is given once."""
    if not (found := audit.chat.formats):
        if audit.declared.templates:
            raise Blocked("The chat template does not compile. Mend what the `chat-template` check reports.")
        raise Skip("The tokenizer has no chat template.")
    reported = set()
    for each in found:
        if each.is_stuck:
            raise Blocked(f"{each.name} does not finish. Mend what the `chat-template` check reports.")
        for finding in with_edits(each, findings(each)):
            if (cause := (finding.kind, finding.severity, finding.subjects)) not in reported:
                reported.add(cause)
                yield finding
