"""A witness as labelled rows, with long values elided around the first difference."""

import json
from collections.abc import Sequence

from rich.text import Text

from tokaudit.render.difference import shared_start
from tokaudit.render.page import Page
from tokaudit.report.finding import Witness
from tokaudit.wording import counted

DIFFERENT = "bold magenta"
_MOST_PIECES = 16

Row = tuple[str, Text]


def labels(witness: Witness) -> list[str]:
    return [*witness.results, *witness.decoded, *witness.errors, *(["messages"] if witness.messages else [])]


def witness_rows(page: Page, witness: Witness, room: int, *, compact: bool = False) -> list[Row]:
    """Each value takes about `room` columns. A compact witness shows one path for each distinct outcome."""
    rows = _input_rows(page, witness, room)
    results = [list(ids) for ids in witness.results.values()]
    start, tail = _shared_ends(results)
    seen: list[object] = []
    spelt = set(witness.pieces) if page.view.verbose else set() if compact else _telling(page, witness, room)
    for path in dict.fromkeys([*witness.results, *witness.decoded, *witness.errors]):
        ids, decoded, error = witness.results.get(path), witness.decoded.get(path), witness.errors.get(path)
        if compact and (ids, decoded, error) in seen:
            continue
        seen.append((ids, decoded, error))
        values = []
        if ids is not None:
            differing = range(start, len(ids) - tail)
            values.append(_sequence(page, [Text(str(id)) for id in ids], differing, room, "id"))
            if path in spelt and (pieces := witness.pieces.get(path)):
                values.append(_sequence(page, [page.piece(piece, "dim") for piece in pieces], differing, room, "piece"))
        if decoded is not None:
            shown = excerpt(page, decoded, _decoded_difference(witness) or 0, room - 11, quote=True)
            verb = "renders as " if witness.messages is not None and not witness.results else "decodes to "
            values.append(Text.assemble((verb, "dim"), shown))
        if error is not None:
            values.append(page.cut(Text.assemble(("fails: ", "red"), page.text(error)), room * (1 if compact else 2)))
        if compact and sum(value.cell_len + 2 for value in values) <= room:
            values = [Text("  ").join(values)]
        rows += [("" if number else path, value) for number, value in enumerate(values)]
    return rows


def excerpt(page: Page, text: str, focus: int, room: int, *, quote: bool = False) -> Text:
    """`text`, or the part of it around `focus`. Quotes show where a text with spaces begins and ends."""
    mark = Text.assemble(('"' if quote or not text or " " in text or text[0] == '"' else "", "dim"))
    if len(text) <= room and (whole := mark + page.token(text) + mark).cell_len <= room:
        return whole
    size = f" ({counted(len(text), 'character')})"
    dots = Text.assemble((page.glyph("…"), "dim"))
    budget = room - len(size) - 2 * (dots.cell_len + mark.cell_len)
    near = range(max(0, min(focus, len(text)) - room), min(len(text), focus + room))
    kept = _window([page.token(text[at]).cell_len for at in near], focus - near.start, budget)
    start, stop = near.start + kept.start, near.start + kept.stop
    before, after = dots if start else "", dots if stop < len(text) else ""
    return Text.assemble(before, mark, page.token(text[start:stop]), mark, after, (size, "dim"))


def _telling(page: Page, witness: Witness, room: int) -> set[str]:
    """The first path of each distinct split, where there are several and each is short enough for a glance."""
    splits: dict[tuple[str, ...], str] = {}
    for path in witness.results:
        if pieces := witness.pieces.get(path):
            splits.setdefault(tuple(pieces), path)
    short = all(
        len(split) <= _MOST_PIECES and sum(page.piece(piece).cell_len + 1 for piece in split) - 1 <= room
        for split in splits
    )
    return set(splits.values()) if short and len(splits) > 1 else set()


def _input_rows(page: Page, witness: Witness, room: int) -> list[Row]:
    if witness.text is not None:
        return [("text", excerpt(page, witness.text, _text_difference(witness, len(witness.text)), room))]
    if witness.ids is not None:
        return [("ids", _sequence(page, [Text(str(id)) for id in witness.ids], range(0), room, "id"))]
    messages = [json.dumps(dict(message), ensure_ascii=False, default=str) for message in witness.messages or ()]
    return [("" if n else "messages", page.cut(page.text(message), 2 * room)) for n, message in enumerate(messages)]


def _sequence(page: Page, items: list[Text], differing: range, room: int, noun: str) -> Text:
    if not items:
        return Text.assemble((f"no {noun}s", "dim"))
    kept, size = range(len(items)), f"({counted(len(items), noun)})"
    widths = [item.cell_len + 1 for item in items]
    dots = page.glyph("…")
    if sum(widths) - 1 > room:
        kept = _window(widths, differing.start, room - len(size) - 2 * (len(dots) + 1))
    shown = [Text(style=DIFFERENT if at in differing else "").append_text(items[at]) for at in kept]
    before = [dots] if kept.start else []
    after = ([dots] if kept.stop < len(items) else []) + ([size] if len(kept) < len(items) else [])
    return Text(" ").join([*(Text(part, "dim") for part in before), *shown, *(Text(part, "dim") for part in after)])


def _window(widths: Sequence[int], focus: int, budget: int) -> range:
    """The items that fit `budget`, with the one at `focus` a quarter of the way in, so that rows line up."""
    start = min(focus, len(widths) - 1)
    stop, used = start + 1, widths[start]
    while start and used - widths[stop - 1] + widths[start - 1] <= budget // 4:
        start -= 1
        used += widths[start]
    while stop < len(widths) and used + widths[stop] <= budget:
        used += widths[stop]
        stop += 1
    return range(start, stop)


def _shared_ends(results: Sequence[list[int]]) -> tuple[int, int]:
    """How many ids all results share at the start, and how many more at the end."""
    if all(ids == results[0] for ids in results):
        return 0, max(map(len, results), default=0)
    start = shared_start(results)
    return start, shared_start([ids[start:][::-1] for ids in results])


def _decoded_difference(witness: Witness) -> int | None:
    texts = {*witness.decoded.values(), *([] if witness.text is None else [witness.text])}
    return shared_start(list(texts)) if len(texts) > 1 else None


def _text_difference(witness: Witness, length: int) -> int:
    if (offset := _decoded_difference(witness)) is not None:
        return offset
    start, _ = _shared_ends([list(ids) for ids in witness.results.values()])
    if not start:
        return 0
    if pieces := next(iter(witness.pieces.values()), None):
        return sum(map(len, pieces[:start]))
    # Long results come without pieces, so the place is estimated.
    return length * start // min(map(len, witness.results.values()))
