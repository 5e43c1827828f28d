"""A witness as token chips: one row a path, in columns that follow the position in the text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokaudit.core.finding import Witness
from tokaudit.report.formats.alignment import Cells, Column, cells_of
from tokaudit.report.formats.difference import shared_ends
from tokaudit.report.formats.visible import exact_piece

_LEAD, _MOST_COLUMNS, _MOST_FLOWING = 3, 12, 80
_LONGEST_PIECE, _LONGEST_ALIGNED = 48, 2_000


@dataclass(frozen=True)
class Chip:
    id: int | None
    """None where the path has nothing in this column."""
    piece: str | None = None
    span: int = 1
    differs: bool = False
    past: bool = False


@dataclass(frozen=True)
class Row:
    path: str
    chips: list[Chip]
    before: int
    after: int
    """How many ids are left out at each end."""


@dataclass(frozen=True)
class Chips:
    rows: list[Row]
    aligned: bool
    """Paths that differ are held in columns. Equal ones may wrap."""


def piece(text: str) -> str:
    shown = exact_piece(text[:_LONGEST_PIECE]).replace(" ", "␣")
    return shown + "…" * (len(text) > _LONGEST_PIECE)


def chips(witness: Witness, table_rows: int | None) -> Chips:
    def past(id: int) -> bool:
        return table_rows is not None and not 0 <= id < table_rows

    aligned = len({tuple(ids) for ids in witness.results.values()}) > 1
    cells, differing = _placed(witness) if aligned else (_in_order(witness), set())
    columns = sorted({column for row in cells.values() for column in row})
    notable = differing or {at for row in cells.values() for at, (id, _) in row.items() if past(id)}
    most = _MOST_COLUMNS if aligned else _MOST_FLOWING
    focus = columns.index(min(notable)) if notable else 0
    first = max(0, min(focus - _LEAD, len(columns) - most))
    shown = columns[first : first + most]
    rows = []
    for path, row in cells.items():
        made = []
        for column, span in _spans(row, shown, by_text=aligned and _has_pieces(witness)):
            if column in row:
                id, text = row[column]
                made.append(Chip(id, text, span, column in differing, past(id)))
            else:
                made.append(Chip(None))
        rows.append(Row(path, made, sum(at < shown[0] for at in row), sum(at > shown[-1] for at in row)))
    return Chips(rows, aligned)


def _has_pieces(witness: Witness) -> bool:
    """Whether every path has pieces, and they are short enough to match against the text quickly."""
    pieces = [witness.pieces.get(path, ()) for path in witness.results]
    whole = all(len(each) == len(ids) for each, ids in zip(pieces, witness.results.values(), strict=True))
    return whole and all(len(text) <= _LONGEST_ALIGNED for text in [witness.text or "", *map("".join, pieces)])


def _placed(witness: Witness) -> tuple[Mapping[str, Cells], set[Column]]:
    """Each path's cells, and the columns in which they differ."""
    if not _has_pieces(witness):
        start, tail = shared_ends(list(witness.results.values()))
        stop = max(map(len, witness.results.values())) - tail
        return _in_order(witness, tail), {(at, True, 0) for at in range(start, stop)}
    spelled = ("".join(witness.pieces.get(path, ())) for path in witness.results)
    text = max(spelled, key=len) if witness.text is None else witness.text
    cells = {path: cells_of(ids, witness.pieces.get(path, ()), text) for path, ids in witness.results.items()}
    columns = {column for row in cells.values() for column in row}
    return cells, {at for at in columns if len({row.get(at, [None])[0] for row in cells.values()}) > 1}


def _in_order(witness: Witness, tail: int = 0) -> dict[str, Cells]:
    """A column for each place in the list. The last `tail` ids of all paths share theirs."""
    longest, cells = max(map(len, witness.results.values()), default=0), {}
    for path, ids in witness.results.items():
        pieces = witness.pieces.get(path, ())
        places = [*range(len(ids) - tail), *range(longest - tail, longest)]
        cells[path] = {
            (place, True, 0): (id, pieces[at] if len(pieces) == len(ids) else None)
            for at, (place, id) in enumerate(zip(places, ids, strict=True))
        }
    return cells


def _spans(row: Cells, columns: Sequence[Column], *, by_text: bool) -> list[tuple[Column, int]]:
    """A piece stretches over the columns where other paths cut its text finer, but not over text that it lacks."""
    spans: list[tuple[Column, int]] = []
    for column in columns:
        if by_text and spans and column not in row and (start := spans[-1][0]) in row:
            (position, spells, _), text = start, row[start][1] or ""
            # A word's column is that of its first letter.
            if spells and column[0] < position + len(text.lstrip(" ▁Ġ").removeprefix("##") or text):
                spans[-1] = start, spans[-1][1] + 1
                continue
        spans.append((column, 1))
    return spans
