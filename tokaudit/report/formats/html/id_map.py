"""The map of the id space: the whole table as a bar, its end with a square for each id, and what lies past it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from tokaudit.report.formats.html.ranges import described, mapping, read_names, read_ranges, size
from tokaudit.report.formats.measures import ID_SPACE, TABLE, check_with, measures_with
from tokaudit.report.model import AuditResult

_LABELS = {
    "base": "Base vocabulary",
    "added": "Added and special",
    "reserved": "Reserved",
    "padding": "Padding",
    "past_table": "Past the table",
}
_LEAST_WIDTH = 0.8
"""Percent of the bar. To scale, one id in 160,000 would be a hundredth of a pixel."""
_BUCKETS = 10
_LINE, _MOST_SQUARES, _MOST_STRAYS = 64, 512, 16
_GLITCHES, _MOST_GLITCHES = ("glitch_tokens", "glitch_method"), 50


@dataclass(frozen=True)
class Region:
    kind: str
    label: str
    count: int
    ids: str


@dataclass(frozen=True)
class Segment:
    kind: str
    title: str
    left: float
    width: float


@dataclass(frozen=True)
class Glitch:
    id: int
    text: str
    left: float
    """Percent of the table, to scale."""


@dataclass(frozen=True)
class IdMap:
    rows: int
    source: str
    regions: list[Region]
    segments: list[Segment]
    squares: list[str]
    """The region of each of the table's last ids."""
    is_complete: bool
    """Whether the check saw every token, so that none past the table is good news."""
    past: int
    strays: list[tuple[int, str | None]]
    """The first ids past the table, with their tokens."""
    glitches: list[Glitch]
    """The least trained tokens first, where the weights were scanned."""
    glitch_method: str


def table_rows(audit: AuditResult) -> int | None:
    return _rows(measures_with(audit, TABLE))


def id_map(audit: AuditResult) -> IdMap | None:
    if not (check := check_with(audit, ID_SPACE)):
        return None
    measures, rows = check.measures, _rows(check.measures)
    space = {kind: read_ranges(mapping(measures.get("id_space")).get(kind)) for kind in _LABELS}
    if not rows or not any(space.values()):
        return None
    regions = [Region(kind, _LABELS[kind], size(ranges), described(ranges)) for kind, ranges in space.items()]
    past, names = space.pop("past_table"), read_names(measures.get("past_table_names"))
    scan = measures_with(audit, _GLITCHES)
    return IdMap(
        rows=rows,
        source=str(measures.get("rows_from") or ""),
        regions=regions,
        segments=_segments(space, rows),
        squares=_squares(space, rows),
        is_complete=check.reason is None,
        past=size(past),
        strays=[(id, names.get(id)) for id in islice(chain(*past), _MOST_STRAYS)],
        glitches=_glitches(scan.get("glitch_tokens"), rows),
        glitch_method=str(scan.get("glitch_method") or ""),
    )


def _rows(measures: Mapping[str, object]) -> int | None:
    rows = measures.get("rows")
    return rows if type(rows) is int and rows > 0 else None


def _glitches(ranked: object, rows: int) -> list[Glitch]:
    entries = map(mapping, ranked[:_MOST_GLITCHES] if isinstance(ranked, list | tuple) else ())
    return [
        Glitch(id, str(entry.get("text", "")), round(99.7 * (id / rows), 2))
        for entry in entries
        if type(id := entry.get("id")) is int and 0 <= id < rows
    ]


def _segments(space: Mapping[str, Sequence[range]], rows: int) -> list[Segment]:
    """Ranges of one kind that start in the same tenth of the table are drawn as one, so that any number fits."""
    merged: dict[tuple[int, str], list[range]] = {}
    for kind, ranges in space.items():
        for ids in ranges:
            merged.setdefault((min(max(ids.start * _BUCKETS // rows, 0), _BUCKETS), kind), []).append(ids)
    total, spare = sum(map(size, merged.values())), 100 - _LEAST_WIDTH * len(merged)
    segments, left = [], 0.0
    for (_, kind), ranges in sorted(merged.items(), key=lambda item: _place(item[1])):
        width = _LEAST_WIDTH + spare * (size(ranges) / total)
        segments.append(Segment(kind, f"{_LABELS[kind]}: {described(ranges)}", round(left, 2), round(width, 2)))
        left += width
    return segments


def _place(ranges: Sequence[range]) -> int:
    """The first id of the longest range."""
    return max(ranges, key=lambda ids: size([ids])).start


def _squares(space: Mapping[str, Sequence[range]], rows: int) -> list[str]:
    """Whole lines, back to the end of the base vocabulary if that is near."""
    base_end = max((ids.stop for ids in space["base"]), default=0)
    first = max(0, rows - min(_MOST_SQUARES, (max(rows - base_end, 0) // _LINE + 1) * _LINE))
    kinds = {
        id: kind
        for kind, ranges in space.items()
        for ids in ranges
        for id in range(max(ids.start, first), min(ids.stop, rows))
    }
    return [kinds.get(id, "padding") for id in range(first, rows)]
