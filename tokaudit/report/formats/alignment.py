"""What each path makes of one text, in columns that follow the position in that text."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from rich.text import Text

from tokaudit.core.finding import Witness
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.view import View
from tokaudit.report.formats.witness import DIFFERENT, excerpt

_CHAT_PATHS = ("chat", "chat-text")

Column = tuple[int, bool, int]
"""A position in the text; whether the piece spells the text there; its number among those that do not."""
Cells = dict[Column, tuple[int, str | None]]


def render(witness: Witness, missing: Mapping[str, str], agree: bool, view: View) -> str:
    page, text = Page(view), witness.text or ""
    plain = [path for path in witness.results if path not in _CHAT_PATHS]
    chat = [path for path in witness.results if path in _CHAT_PATHS]
    if not agree:
        page.hang(Text.assemble(("DIFFER  ", "bold red")), Text("the text paths do not give the same tokens"))
    elif len(plain) > 1:
        same = len({tuple(witness.results[path]) for path in plain}) == 1
        verdict = f"{len(plain)} text paths give the same " + ("ids" if same else "tokens, BOS, EOS and offsets aside")
        page.hang(Text.assemble(("AGREE  ", "bold green")), Text(verdict))
    page.hang(Text.assemble(("text  ", "dim")), excerpt(page, text, 0, 3 * page.room(6)))
    _write_table(page, witness, plain, text, highlight=not agree)
    if chat:
        page.gap()
        page.paragraph(Text("As one user turn:", "bold"))
        _write_table(page, witness, chat, "".join(witness.pieces.get(chat[0], ())), highlight=True)
    page.gap()
    for path, error in witness.errors.items():
        page.hang(page.text(f"{page.glyph('✗')} {path}  ", "bold red"), page.text(f"fails: {error}"))
    for reason in dict.fromkeys(missing.values()):
        paths = ", ".join(path for path in missing if missing[path] == reason)
        page.hang(Text.assemble(("? not run  ", "bold yellow")), page.text(paths, "bold") + page.text(f": {reason}"))
    return str(page).rstrip("\n") + "\n"


def _write_table(page: Page, witness: Witness, paths: list[str], text: str, *, highlight: bool) -> None:
    rows = _rows(page, witness, paths, text, highlight=highlight)
    columns = sorted({column for _, row in rows for column in row})
    margin = max(map(len, paths), default=0) + 2
    widths = {at: max(row[at].cell_len for _, row in rows if at in row) for at in columns}
    for block in _blocks(widths, page.room(margin)):
        page.gap()
        for label, shown in rows:
            line = Text()
            for at in block:
                cell = shown.get(at, Text())
                line += cell + " " * (widths[at] + 2 - cell.cell_len)
            line.rstrip()
            if label or line:
                page.hang(page.text(label.ljust(margin), "bold"), line if columns else Text("no ids", "dim"))


def _rows(
    page: Page, witness: Witness, paths: list[str], text: str, *, highlight: bool
) -> list[tuple[str, dict[Column, Text]]]:
    """Paths with equal results share a row of pieces, and each has its own row of ids."""
    groups: dict[tuple[int, ...], list[str]] = {}
    for path in paths:
        groups.setdefault(tuple(witness.results[path]), []).append(path)
    cells = {ids: cells_of(ids, witness.pieces.get(names[0], ()), text) for ids, names in groups.items()}
    columns = {column for row in cells.values() for column in row}
    differing = {at for at in columns if highlight and len({row.get(at, [None])[0] for row in cells.values()}) > 1}
    rows: list[tuple[str, dict[Column, Text]]] = []
    for ids, row in cells.items():
        pieces = {at: page.piece(piece, "cyan") for at, (_, piece) in row.items() if piece is not None}
        numbers = {at: page.text(id, DIFFERENT if at in differing else "") for at, (id, _) in row.items()}
        rows += [("", pieces), *((path, numbers) for path in groups[ids])]
    return rows


def _blocks(widths: Mapping[Column, int], room: int) -> list[list[Column]]:
    blocks: list[list[Column]] = [[]]
    used = 0
    for column, width in widths.items():
        if blocks[-1] and used + width > room:
            blocks.append([])
            used = 0
        blocks[-1].append(column)
        used += width + 2
    return blocks


def cells_of(ids: Sequence[int], pieces: Sequence[str], text: str) -> Cells:
    """Places each id where its piece starts. Pieces need not add up to the text: BOS, bytes, casing, `##`."""
    if len(pieces) != len(ids):
        return {(at, True, 0): (id, None) for at, id in enumerate(ids)}
    matcher = SequenceMatcher(None, _folded("".join(pieces)), _folded(text), autojunk=len(text) > 2000)
    places = {a + n: b + n for a, b, size in matcher.get_matching_blocks() for n in range(size)}
    cells: Cells = {}
    offset = reached = extras = 0
    for id, piece in zip(ids, pieces, strict=True):
        matched = [places[at] for at in range(offset, offset + len(piece)) if at in places]
        offset += len(piece)
        if matched:
            # A word has the same column whether or not its piece takes the space before it.
            start = next((at for at in matched if text[at] != " "), matched[0])
            cells[start, True, 0] = id, piece
            reached, extras = matched[-1] + 1, 0
        else:
            cells[reached, False, extras] = id, piece
            extras += 1
    return cells


def _folded(text: str) -> list[str]:
    return [" " if character in "▁Ġ" else character.lower() for character in text]
