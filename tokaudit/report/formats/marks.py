"""The marked stretch of a text: where it is, and how it looks on a line."""

from rich.cells import cell_len
from rich.text import Text

from tokaudit.report.formats.page import Page
from tokaudit.report.formats.visible import escape

Span = tuple[int, int]

_STYLE = "bold magenta"
_NARROWEST = 40
_MOST_BEFORE = 56
"""Columns before the mark, so that it is in sight where lines are not wrapped, as in Markdown."""


def span_in(text: str, span: object) -> Span | None:
    """Spans come from plugins and from files. One that starts outside the text marks nothing."""
    match span:
        case [int(start), int(end)] if 0 <= start <= min(end, len(text)):
            return start, min(end, len(text))
    return None


def marked(page: Page, text: str, span: Span, room: int) -> Text:
    """About `room` columns of `text` around the span.

    Brackets mark it, since colour is lost in a log, and carets below it where a reader wraps lines or changes the font.
    """
    start, end = span
    opening, closing, dots = map(page.glyph, "»«…")

    def shown(part: str) -> str:
        escaped = page.token(part).plain
        for bracket in (opening, closing):
            escaped = escaped.replace(bracket, escape(bracket[0]) + bracket[1:])
        return escaped

    def fitting(part: str, columns: int) -> int:
        """How many characters at the start of `part` fit."""
        for count, character in enumerate(part):
            if (columns := columns - cell_len(shown(character))) < 0:
                return count
        return len(part)

    note = "" if start < end else f" (missing at {opening}{closing})"
    room = max(room - len(note) - 2 * (len(dots) + len(opening) + 1), _NARROWEST)
    inside = text[start:end]
    if fitting(inside, most := room * 2 // 3) < len(inside):
        head, tail = fitting(inside, most // 2), fitting(inside[::-1], most // 2)
        middle = Text.assemble(shown(inside[:head]), (dots, "dim"), shown(inside[len(inside) - tail :]))
    else:
        middle = Text(shown(inside))
    room -= middle.cell_len
    # The text before the mark gets half of the room, and whatever the text after it leaves.
    reserved = cell_len(shown(text[end : end + fitting(text[end:], room // 2)]))
    lead = room - reserved if page.view.verbose else min(room - reserved, _MOST_BEFORE)
    first = start - fitting(text[:start][::-1], lead)
    before = shown(text[first:start])
    last = end + fitting(text[end:], room - cell_len(before))
    return Text.assemble(
        (f'{dots if first else ""}"', "dim"),
        before,
        Text.assemble(opening, middle, closing, style=_STYLE),
        shown(text[end:last]),
        (f'"{dots if last < len(text) else ""}{note}', "dim"),
    )
