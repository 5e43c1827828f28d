"""Tables on a terminal: checks by release, runtimes, and what a corpus costs."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from tokaudit.report.formats import costs
from tokaudit.report.formats.grid import Grid
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.runtimes import HEADS, RuntimeTable

LOOKS = {"pass": ("✓", "green"), "fail": ("✗", "bold red"), "warning": ("!", "yellow"), "skip": ("-", "dim")}
UNFINISHED = "?", "bold yellow"
_DIFFERS = "differs"
_GAP, _NARROWEST_NAME = 2, 16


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


def write_runtimes(page: Page, table: RuntimeTable) -> None:
    """Where the table is too wide, each runtime's cells follow its name."""
    rows = [[page.text(row.name, "bold"), *(_cell(page, *cell) for cell in row.cells)] for row in table.rows]
    lines = [[page.text(head.lower(), "dim") for head in HEADS], *rows] if rows else []
    widths = [max(cell.cell_len for cell in column) + _GAP for column in zip(*lines, strict=True)]
    if sum(widths) - _GAP <= page.width:
        for line in lines:
            page.line(Text.assemble(*map(_padded, line[:-1], widths), line[-1]))
    else:
        for name, *cells in rows:
            labelled = [head + " " + cell for head, cell in zip(lines[0][1:], cells, strict=True)]
            page.pack(_padded(name, name.cell_len + _GAP), labelled, "  ")
    for flags in table.parsers:
        page.hang(Text.assemble(("parsers  ", "dim")), page.text(flags))
    for reason in table.skipped:
        page.hang(Text.assemble(("- skipped  ", "dim")), page.text(reason, "dim"))
    if table.confinement:
        page.hang(Text.assemble(("confined  ", "dim")), page.text(table.confinement, "dim"))


def write_costs(page: Page, table: Mapping[str, Sequence[costs.Cost]]) -> None:
    page.paragraph(Text(costs.TITLE, "bold"))
    widths = [max(len(head), len("1.00x")) + _GAP for head in costs.HEADS]
    names = [*table, *(f"  {each.tokenizer}" for rows in table.values() for each in rows)]
    room = min(max(page.text(name).cell_len for name in names), max(page.width - sum(widths), _NARROWEST_NAME))

    def line(name: Text, cells: Sequence[str], style: str = "") -> None:
        figures = "".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        page.line(_padded(fitted_name(page, name, room), room) + Text(figures, style))

    line(Text(), [head.lower() for head in costs.HEADS], "dim")
    for group, rows in table.items():
        if len(rows) == 1:
            line(page.text(group, "bold"), rows[0].cells)
            continue
        page.paragraph(page.text(group, "bold"))
        for each in rows:
            line(page.text(f"  {each.tokenizer}"), each.cells, "green" if each.ratio == 1 else "")


def fitted_name(page: Page, name: Text, room: int) -> Text:
    """Paths and Hub ids differ at their ends, so the start gives way."""
    dots, kept = page.glyph("…"), name
    while kept.cell_len + len(dots) * (kept is not name) > room:
        kept = kept[1:]
    return name if kept is name else Text(dots, "dim") + kept


def _cell(page: Page, outcome: str, words: str = "") -> Text:
    mark, style = LOOKS.get(outcome, UNFINISHED)
    return page.text(f"{page.glyph(mark)} {words or outcome}", style)


def _padded(text: Text, width: int) -> Text:
    return Text.assemble(text, " " * (width - text.cell_len))
