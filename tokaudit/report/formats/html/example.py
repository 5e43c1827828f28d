"""A rendered conversation with its assistant mask, from the `example` measure."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from tokaudit.core.wording import counted
from tokaudit.report.formats.html.excerpts import Part, stretch
from tokaudit.report.formats.marks import span_in
from tokaudit.report.model import AuditResult

_KEPT = 400
"""Characters at each end of a long stretch, such as a default system prompt."""
_MOST_STRETCHES = 50


@dataclass(frozen=True)
class Example:
    parts: list[Part]
    has_mask: bool


def example(audit: AuditResult) -> Example | None:
    for check in audit.checks:
        measure = check.measures.get("example")
        if check.ran and isinstance(measure, Mapping) and isinstance(text := measure.get("text"), str) and text:
            return _example(text, measure.get("mask"))
    return None


def _example(text: str, mask: object) -> Example:
    covered = bytearray(len(text))
    for each in mask if isinstance(mask, list | tuple) else ():
        start, end = span_in(text, each) or (0, 0)
        covered[start:end] = b"\1" * (end - start)
    parts: list[Part] = []
    at = 0
    for number, (masked, run) in enumerate(groupby(covered)):
        if number == _MOST_STRETCHES:
            parts.append(Part(counted(len(text) - at, "more character"), "cut"))
            break
        end = at + len(bytes(run))
        parts += stretch(text[at:end], "masked" if masked else "same", _KEPT, lines=True)
        at = end
    return Example(parts, any(covered))
