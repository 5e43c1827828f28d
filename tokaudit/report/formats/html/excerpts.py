"""A witness's texts, cut to the parts that show the defect."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tokaudit.core.wording import counted
from tokaudit.report.formats.difference import shared_ends
from tokaudit.report.formats.marks import span_in
from tokaudit.report.formats.visible import exact

_KEPT = 90
"""Characters at each end of a stretch that is cut."""


@dataclass(frozen=True)
class Part:
    text: str
    kind: str
    """`same`, `differs`, `marked` or `masked`; `cut` and `missing` are words that stand in for text."""
    ends_line: bool = False


def excerpt(text: str, others: Iterable[str | None] = (), mark: object = None, *, lines: bool = False) -> list[Part]:
    """`text`, with its `mark`, or else with the stretch marked where it departs from the others."""
    if span := span_in(text, mark):
        start, stop = span
        middle = stretch(text[start:stop], "marked", lines=lines) or [Part("missing here", "missing")]
    else:
        start, tail = shared_ends([text, *(other for other in others if other is not None)])
        stop = len(text) - tail
        middle = stretch(text[start:stop], "differs", lines=lines)
    parts = [*stretch(text[:start], "same", lines=lines), *middle, *stretch(text[stop:], "same", lines=lines)]
    return parts or [Part("empty", "cut")]


def stretch(text: str, kind: str, kept: int = _KEPT, *, lines: bool = False) -> list[Part]:
    """A long one loses its middle. With `lines`, the page breaks the line after each run of newlines."""
    if len(text) > 3 * kept:
        cut = Part(counted(len(text) - 2 * kept, "more character"), "cut")
        return [*stretch(text[:kept], kind, kept, lines=lines), cut, *stretch(text[-kept:], kind, kept, lines=lines)]
    pieces = re.split(r"(?<=\n)(?!\n)", text) if lines else [text]
    return [Part(exact(piece), kind, lines and piece.endswith("\n")) for piece in pieces if piece]


def clipped(text: str) -> str:
    return text if len(text) <= 16 * _KEPT else f"{text[: 8 * _KEPT]} … {text[-8 * _KEPT :]}"
