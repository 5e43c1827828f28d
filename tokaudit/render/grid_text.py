"""The grid of checks by release, on a terminal."""

from rich.text import Text

from tokaudit.render.grid import Grid
from tokaudit.render.page import Page

_LOOKS = {"pass": ("✓", "green"), "fail": ("✗", "bold red"), "warning": ("!", "yellow"), "skip": ("-", "dim")}
_DIFFERS = "differs"
_GAP = 2


def write_grid(page: Page, grid: Grid) -> None:
    """Releases that do not fit side by side continue in another table."""
    page.paragraph(page.text(grid.name, "bold"))
    rows = [("transformers", [page.text(release, "bold") for release in grid.releases], False)]
    rows += [(row.check, [_cell(page, cell) for cell in row.cells], row.differs) for row in grid.rows]
    rows.append(("verdict", [_cell(page, verdict) for verdict in grid.verdicts], False))
    first = max(page.text(label).cell_len for label, _, _ in rows) + _GAP
    width = max(cell.cell_len for _, cells, _ in rows for cell in cells) + _GAP
    fitting = max((page.width - first - len(_DIFFERS)) // width, 1)
    for start in range(0, len(grid.releases), fitting):
        for label, cells, differs in rows:
            line = _padded(page.text(label, "bold" if differs else ""), first)
            for cell in cells[start : start + fitting]:
                line += _padded(cell, width)
            page.line(
                line + Text(_DIFFERS, "bold") if differs and line.cell_len + len(_DIFFERS) <= page.width else line
            )
        page.gap()


def _cell(page: Page, word: str) -> Text:
    mark, style = _LOOKS.get(word, ("?", "bold yellow"))
    return page.text(f"{page.glyph(mark)} {word}", style)


def _padded(text: Text, width: int) -> Text:
    return Text.assemble(text, " " * (width - text.cell_len))
