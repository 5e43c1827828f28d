"""What changed between two versions of a template, a prompt or a file, for a person to read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from tokaudit.core.wording import counted
from tokaudit.report.formats.difference import changed_stretches, shared_start
from tokaudit.report.formats.page import Page

_LONG_LINE = 160
_JOINT = re.compile(r'(?<=%\})(?=.)|(?<=\}\})(?=\{)|(?<=,)(?= ?")')
"""After a Jinja tag, or between JSON members: many templates and tokenizer.json files are one line."""
_MOST_LINES = 40
_MOST_ROWS_A_LINE = 3
_STYLES = {"-": "red", "+": "green", " ": "dim"}


@dataclass(frozen=True)
class Line:
    mark: str
    """`-` for the old text, `+` for the new, and a space for both."""
    number: int
    """From 1. In the new text, unless only the old one has it."""
    text: str
    """A line, or a part of a long one."""
    focus: int = 0
    """Where it parts from the line that stands in its place."""


def changed_lines(old: str | None, new: str | None, context: int = 0) -> list[Line]:
    before, after = ([] if text is None else list(enumerate(text.split("\n"), 1)) for text in (old, new))
    stretches = _stretches(before, after)
    changed = [before[at] for gone, _ in stretches for at in gone] + [after[at] for _, come in stretches for at in come]
    if any(len(text) > _LONG_LINE for _, text in changed):
        before, after = ([(n, part) for n, text in side for part in _JOINT.split(text)] for side in (before, after))
        stretches = _stretches(before, after)
    lines, reached = [], 0
    for index, (gone, come) in enumerate(stretches):
        following = stretches[index + 1][1].start if index + 1 < len(stretches) else len(after)
        lines += [Line(" ", *each) for each in after[max(come.start - context, reached) : come.start]]
        removed, added = before[gone.start : gone.stop], after[come.start : come.stop]
        lines += [*_marked("-", removed, added), *_marked("+", added, removed)]
        reached = min(come.stop + context, following)
        lines += [Line(" ", *each) for each in after[come.stop : reached]]
    # What follows a text's last line end is no line, unless it is what changed.
    return lines[:-1] if lines and lines[-1].mark == " " and not lines[-1].text else lines


def write_lines(page: Page, lines: Sequence[Line], indent: int) -> None:
    shown = lines[:_MOST_LINES]
    width = max((len(str(line.number)) for line in shown), default=0)
    for line in shown:
        style = _STYLES[line.mark]
        head = Text.assemble(" " * indent, (line.mark, style), (f" {line.number:>{width}}  ", "dim"))
        page.hang(head, _around_the_change(page, line, page.room(head.cell_len) * _MOST_ROWS_A_LINE, style))
    if rest := len(lines) - len(shown):
        page.hang(Text(" " * indent), Text(f"and {counted(rest, 'more line')}", "dim"))


def _stretches(before: list[tuple[int, str]], after: list[tuple[int, str]]) -> list[tuple[range, range]]:
    return changed_stretches([text for _, text in before], [text for _, text in after])


def _marked(mark: str, own: list[tuple[int, str]], others: list[tuple[int, str]]) -> Iterator[Line]:
    for at, (number, text) in enumerate(own):
        yield Line(mark, number, text, shared_start([text, others[at][1]]) if at < len(others) else 0)


def _around_the_change(page: Page, line: Line, room: int, style: str) -> Text:
    start = max(min(line.focus - room // 3, len(line.text) - room), 0)
    part, dots = line.text[start : start + room], page.glyph("…")
    # A space at the end of a line changes a prompt, and would not be seen.
    spaces = page.glyph("␣") * (len(part) - len(part.rstrip(" ")))
    return page.text(dots * bool(start) + part.rstrip(" ") + spaces + dots * (start + room < len(line.text)), style)
