"""Lines for a terminal: hanging indents, colour, and a last guard against commands to a CI runner."""

import io
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from tokaudit.core.finding import Severity
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import command_marks, escape, exact, exact_piece, visible

STYLES = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_ASCII = {"✗": "x", "✓": "+", "…": "...", "·": "-", "•": "*", "␣": "\\x20", "»": "[>", "«": "<]"}
_NARROWEST_COLUMN = 24
INDENT = 4


class Page:
    """Holds only rich `Text`, which is never read as markup. Make it with `text` or `token`."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.width = max(view.width, 20)
        self.console = Console(
            file=io.StringIO(),
            width=self.width,
            color_system="standard" if view.color else None,
            force_jupyter=False,
            legacy_windows=False,
            no_color=False,
        )
        self.explained: set[str] = set()
        """The names of paths that it has explained."""
        self._lines: list[Text] = []

    def glyph(self, glyph: str) -> str:
        return glyph if visible(glyph, self.view.encoding) == glyph else _ASCII[glyph]

    def text(self, text: object, style: str = "") -> Text:
        return Text.assemble((visible(str(text), self.view.encoding), style))

    def token(self, text: str) -> Text:
        return Text.assemble(exact(text, self.view.encoding))

    def piece(self, text: str, style: str = "") -> Text:
        """One id's text, to stand in a row that spaces divide."""
        shown = exact_piece(text, self.view.encoding).replace(" ", self.glyph("␣"))
        return Text.assemble((shown or '""', style))

    def line(self, line: Text) -> None:
        """Adds a line as it is, however long."""
        self._lines.append(line)

    def gap(self) -> None:
        if self._lines and self._lines[-1].plain:
            self._lines.append(Text())

    def room(self, indent: int) -> int:
        """The columns that `hang` has for a body after a head of this width."""
        return self.width - (indent if self.width - indent >= _NARROWEST_COLUMN else INDENT + 2)

    def hang(self, head: Text, body: Text, *, lines: int | None = None) -> None:
        """Wraps `body` in a column after `head`, or below it where that would be too narrow."""
        room = self.room(head.cell_len)
        wrapped = list(body.wrap(self.console, room, overflow="fold"))
        if lines and len(wrapped) > lines:
            wrapped[lines - 1 :] = [self.cut(wrapped[lines - 1] + wrapped[lines], room, always=True)]
        margin = Text(" " * (self.width - room))
        if head.cell_len != margin.cell_len:
            if head.plain.strip():
                self._lines += head.wrap(self.console, self.width, overflow="fold")
            head = margin
        self._lines += [(margin if number else head) + line for number, line in enumerate(wrapped)]

    def paragraph(self, body: Text) -> None:
        self._lines += body.wrap(self.console, self.width, overflow="fold")

    def pack(self, head: Text, items: Sequence[Text], separator: str) -> None:
        """Fills lines with `items`, and breaks only between them where it can."""
        rows: list[Text] = []
        for item in items:
            if rows and rows[-1].cell_len + len(separator) + item.cell_len <= self.width - head.cell_len:
                rows[-1] += Text.assemble((separator, "dim"), item)
            else:
                rows.append(item)
        self.hang(head, Text("\n").join(rows))

    def cut(self, text: Text, room: int, *, always: bool = False) -> Text:
        if text.cell_len <= room and not always:
            return text
        text = text.copy()
        text.truncate(room - len(self.glyph("…")), overflow="crop")
        text.rstrip()
        return text + self.glyph("…")

    def __str__(self) -> str:
        with self.console.capture() as capture:
            for line in self._lines:
                line.rstrip()
                self.console.print(_defused(line), soft_wrap=True)
        return capture.get()


def _defused(line: Text) -> Text:
    for offset in reversed(command_marks(line.plain)):
        before, mark, after = line.divide([offset, offset + 1])
        line = before + escape(mark.plain) + after
    return line
