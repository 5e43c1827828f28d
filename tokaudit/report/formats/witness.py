"""A witness as labelled rows, with long values elided around the first difference."""

import re
from collections.abc import Collection, Sequence

from rich.text import Text

from tokaudit.core.finding import Witness
from tokaudit.core.wording import counted
from tokaudit.report.formats import conversation
from tokaudit.report.formats.difference import shared_ends, shared_start
from tokaudit.report.formats.marks import marked, span_in
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.paths import explained

DIFFERENT = "bold magenta"
_MOST_PIECES = 16
_TEXT_LINES = 2

Row = tuple[str, Text]


def labels(witness: Witness) -> list[str]:
    line = [f"line {witness.source_line[0]}"] if witness.source_line else []
    return [*witness.results, *witness.decoded, *witness.errors, *(["messages"] if witness.messages else []), *line]


def legend_rows(page: Page, rows: Sequence[Row]) -> list[Row]:
    """What the names of these rows stand for, unless the page has said so already."""
    new = [label for label, _ in rows if label not in page.explained]
    page.explained.update(new)
    return [("", page.text(f"({said})", "dim"))] if (said := explained(new)) else []


def witness_rows(
    page: Page, witness: Witness, room: int, *, compact: bool = False, subjects: Collection[str] = ()
) -> list[Row]:
    """Each value takes about `room` columns. A compact witness shows one path for each distinct outcome.

    Where no paths differ, the point is the last of the `subjects` among the pieces.
    """
    rows = _input_rows(page, witness, room) + _keyword_rows(page, witness, room)
    seen: dict[object, str] = {}
    spelt = set(witness.pieces) if page.view.verbose else set() if compact else _telling(page, witness, room)
    for path in dict.fromkeys([*witness.results, *witness.decoded, *witness.errors]):
        ids, decoded, error = witness.results.get(path), witness.decoded.get(path), witness.errors.get(path)
        first = seen.setdefault((None if ids is None else tuple(ids), decoded, error), path)
        if conversation.repeats_rendering(witness, path):
            rows.append((path, Text("the same", "dim")))
            continue
        if compact and first != path and path not in witness.marks:
            continue
        values = [] if ids is None else _ids_and_pieces(page, witness, path, room, subjects, path in spelt)
        if decoded is not None:
            values.append(_decoded(page, witness, path, _TEXT_LINES * (room - 11)))
        if error is not None:
            values.append(page.cut(Text.assemble(("fails: ", "red"), page.text(error)), room * (2 if compact else 3)))
        if compact and sum(value.cell_len + 2 for value in values) <= room:
            values = [Text("  ").join(values)]
        rows += [("" if number else path, value) for number, value in enumerate(values)]
    if witness.source_line:
        line, source = witness.source_line
        rows.append((f"line {line}", page.cut(page.text(source), _TEXT_LINES * room)))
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
    widths = [page.token(text[at]).cell_len for at in near]
    kept = _window(widths, focus - near.start, budget, fill=True)
    start, stop = near.start + kept.start, near.start + kept.stop
    before, after = dots if start else "", dots if stop < len(text) else ""
    return Text.assemble(before, mark, page.token(text[start:stop]), mark, after, (size, "dim"))


def _ids_and_pieces(
    page: Page, witness: Witness, path: str, room: int, subjects: Collection[str], with_pieces: bool
) -> list[Text]:
    """A path's ids, and its pieces where they are asked for or show which id the finding is about."""
    results = [list(ids) for ids in witness.results.values()]
    start, tail = _shared_ends(results)
    agree = all(ids == results[0] for ids in results)
    numbers, pieces = [Text(str(id)) for id in witness.results[path]], witness.pieces.get(path, ())
    focus = range(start, len(numbers) - tail)
    named = [at for at, piece in enumerate(pieces) if piece in subjects]
    if agree and named and Text(" ").join(numbers).cell_len > room:  # The subject might be among what is elided.
        focus, with_pieces = range(named[-1], named[-1] + 1), True
    values = [_sequence(page, numbers, focus, room, "id", fill=agree)]
    if pieces and with_pieces:
        words = [page.piece(piece, "dim") for piece in pieces]
        values.append(_sequence(page, words, focus, room, "piece", fill=agree))
    return values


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
        return [("text", excerpt(page, witness.text, _text_difference(witness, witness.text), room))]
    if witness.ids is not None:
        return [("ids", _sequence(page, [Text(str(id)) for id in witness.ids], range(0), room, "id"))]
    messages = [
        page.text(f"{conversation.speaker(each)}: ", "bold")
        + page.text(conversation.said(each, verbose=page.view.verbose))
        for each in witness.messages or ()
    ]
    return _under(page, "messages", messages, room)


def _keyword_rows(page: Page, witness: Witness, room: int) -> list[Row]:
    tools = conversation.tools(witness, verbose=page.view.verbose)
    values = {"tools": tools if page.view.verbose else [", ".join(tools)]}
    values["with"] = [", ".join(conversation.switches(witness))]
    shown = {label: [page.text(line) for line in lines if line] for label, lines in values.items()}
    return [row for label, lines in shown.items() for row in _under(page, label, lines, room)]


def _under(page: Page, label: str, values: Sequence[Text], room: int) -> list[Row]:
    return [("" if number else label, page.cut(value, _TEXT_LINES * room)) for number, value in enumerate(values)]


def _decoded(page: Page, witness: Witness, path: str, room: int) -> Text:
    text, verb = witness.decoded[path], conversation.verb(witness)
    if span := span_in(text, witness.marks.get(path)):
        shown = marked(page, text, span, room)
    else:
        shown = excerpt(page, text, _decoded_difference(witness), room, quote=True)
    return Text.assemble((verb and f"{verb} ", "dim"), shown)


def _sequence(page: Page, items: list[Text], differing: range, room: int, noun: str, *, fill: bool = False) -> Text:
    if not items:
        return Text.assemble((f"no {noun}s", "dim"))
    kept, size = range(len(items)), f"({counted(len(items), noun)})"
    widths = [item.cell_len + 1 for item in items]
    dots = page.glyph("…")
    if sum(widths) - 1 > room:
        kept = _window(widths, differing.start, room - len(size) - 2 * (len(dots) + 1), fill=fill)
    shown = [Text(style=DIFFERENT if at in differing else "").append_text(items[at]) for at in kept]
    before = [dots] if kept.start else []
    after = ([dots] if kept.stop < len(items) else []) + ([size] if len(kept) < len(items) else [])
    return Text(" ").join([*(Text(part, "dim") for part in before), *shown, *(Text(part, "dim") for part in after)])


def _window(widths: Sequence[int], focus: int, budget: int, *, fill: bool) -> range:
    """The items that fit `budget`, with the one at `focus` a quarter of the way in, so that rows line up.

    With `fill`, room that is left at the end goes to earlier items.
    """
    start = min(focus, len(widths) - 1)
    stop, used = start + 1, widths[start]
    while start and used - widths[stop - 1] + widths[start - 1] <= budget // 4:
        start -= 1
        used += widths[start]
    while stop < len(widths) and used + widths[stop] <= budget:
        used += widths[stop]
        stop += 1
    while fill and start and used + widths[start - 1] <= budget:
        start -= 1
        used += widths[start]
    return range(start, stop)


def _shared_ends(results: Sequence[list[int]]) -> tuple[int, int]:
    """Results that agree are all tail, so that no id is marked."""
    if all(ids == results[0] for ids in results):
        return 0, max(map(len, results), default=0)
    return shared_ends(results)


def _decoded_difference(witness: Witness) -> int:
    """Where the paths part from each other, or else from the text. A lone rendering starts with its preamble."""
    texts = {*witness.decoded.values()}
    if len(texts) == 1 and conversation.RENDERED in witness.decoded:
        return len(texts.pop())
    if len(texts) == 1 and witness.text is not None:
        texts.add(witness.text)
    return shared_start(list(texts)) if len(texts) > 1 else 0


def _text_difference(witness: Witness, text: str) -> int:
    start, _ = _shared_ends([list(ids) for ids in witness.results.values()])
    if {*witness.decoded.values()} - {text}:
        return shared_start([text, *witness.decoded.values()])
    if not start:
        return 0
    if pieces := next(iter(witness.pieces.values()), None):
        return _covered(text, pieces[:start])
    # Long results come without pieces, so the place is estimated.
    return len(text) * start // min(map(len, witness.results.values()))


def _covered(text: str, pieces: Sequence[str]) -> int:
    """How much of the text these pieces spell. Their lengths don't tell: there are BOS, bytes and marks like `##`."""
    at = 0
    for piece in pieces:
        # A character's first byte stands for it.
        word = re.sub(r"\\x[c-f].|<0x[0-7C-F].>", "?", re.sub(r"\\x[89ab].|<0x[89AB].>|^##|</w>$", "", piece))
        word = word.replace("▁", " ")
        if (found := text.find(word.strip(" ") or word, at, at + len(word) + 1)) >= 0:
            at = found + len(word.strip(" ") or word)
        elif not re.fullmatch(r"<.+>|\[.+\]", word):
            at += len(word)
    return at
