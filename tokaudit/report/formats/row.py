"""A row's tokens, with what is learnt and where it is cut. Words say all that colour does."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rich.text import Text

from tokaudit.core.wording import counted
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.view import View

_STYLES = {"given": "dim", "learnt": "green", "cut off": "red"}


@dataclass(frozen=True)
class Shown:
    ids: list[int]
    pieces: list[str]
    mask: list[int]
    """1 for each id that is learnt."""


@dataclass(frozen=True)
class RowView:
    place: str
    sequences: Mapping[str, Shown]
    """`chat`, or the `chosen` and the `rejected` of a pair."""
    max_length: int | None


def document(row: RowView) -> dict[str, Any]:
    """`results.chat` and `mask` are those of the first sequence, whatever its name."""
    first = next(iter(row.sequences.values()))
    named = {"chat": first, **row.sequences}
    return {
        "row": row.place,
        "results": {name: each.ids for name, each in named.items()},
        "pieces": {name: each.pieces for name, each in named.items()},
        "mask": first.mask,
        "masks": {name: each.mask for name, each in named.items()},
        "max_length": row.max_length,
    }


def render(row: RowView, view: View) -> str:
    page = Page(view)
    for name, each in row.sequences.items():
        kept = min(len(each.ids), row.max_length or len(each.ids))
        title = f"{row.place}, {name}" if len(row.sequences) > 1 else row.place
        counts = f"{counted(len(each.ids), 'token')}, {sum(each.mask):,} learnt"
        counts += f", {len(each.ids) - kept:,} cut off at {kept:,}" * (kept < len(each.ids))
        page.gap()
        page.pack(Text(), [page.text(title, "bold"), Text(counts)], "  ")
        page.gap()
        states = [("given", "learnt")[flag] if at < kept else "cut off" for at, flag in enumerate(each.mask)]
        for state, group in groupby(range(len(states)), states.__getitem__):
            places = list(group)
            head = Text.assemble((f"{places[0]:>{len(str(len(states)))}} ", "dim"), (f"{state:<9}", _STYLES[state]))
            page.pack(head, [page.piece(each.pieces[at], _STYLES[state]) for at in places], " ")
    return str(page)
