"""What differs between two vocabularies, two lists of merges and two tables of scores."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokaudit.diffing.model import Change, MergeChange, TokenChange, changes
from tokaudit.diffing.side import Merge, Side
from tokaudit.engines.tokenizer import Tokenizer

_PADDING = re.compile(r"\[PAD\d+\]")


@dataclass(frozen=True)
class Tokens:
    added: list[TokenChange]
    removed: list[TokenChange]
    moved: list[TokenChange]


def token_changes(old: Tokenizer, new: Tokenizer) -> Tokens:
    before, after = _table(old), _table(new)
    if old.name != new.name:
        respelled = {id for id in old.pieces.keys() & new.pieces.keys() if _same_token(old, new, id)}
        before, after = ({piece: id for piece, id in each.items() if id not in respelled} for each in (before, after))
    return Tokens(
        added=[TokenChange(piece, None, id) for piece, id in after.items() if piece not in before],
        removed=[
            TokenChange(piece, id, None)
            for piece, id in before.items()
            if piece not in after and not _is_padding(old, piece)
        ],
        moved=[TokenChange(piece, id, after[piece]) for piece, id in before.items() if after.get(piece, id) != id],
    )


def merge_changes(old: Side, new: Side) -> list[MergeChange]:
    """The lists in use are compared, and so are the copies that both sides keep under one name."""
    if not old.merges or not new.merges:
        return []
    files = [
        (next(iter(old.merges)), next(iter(new.merges))),
        *((file, file) for file in old.merges if file in new.merges),
    ]
    found: dict[tuple[object, ...], MergeChange] = {}
    for before, after in dict.fromkeys(files):
        for merge, *ranks in _reordered(old.merges[before], new.merges[after]):
            found.setdefault((merge, *ranks), MergeChange(after, *merge, *ranks))
    return list(found.values())


def score_changes(old: Side, new: Side) -> list[Change]:
    kinds = [kind for kind in old.scores if kind in new.scores]
    found = (change for kind in kinds for change in changes(old.scores[kind], new.scores[kind], shared_only=True))
    return list({change.name: change for change in found}.values())


def _table(tokenizer: Tokenizer) -> dict[str, int]:
    return dict(sorted(tokenizer.vocabulary.items(), key=lambda row: row[1]))


def _is_padding(tokenizer: Tokenizer, piece: str) -> bool:
    """Whether this is a name that a converter made up for an empty row."""
    return tokenizer.traits.is_conversion and bool(_PADDING.fullmatch(piece))


def _same_token(old: Tokenizer, new: Tokenizer, id: int) -> bool:
    """Formats spell one token in different ways: a space as itself or a mark, and WordPiece's `##` as no `▁`."""
    one, other = old.pieces[id], new.pieces[id]
    if one == other or old.spelling(id).replace("▁", " ") == new.spelling(id).replace("▁", " "):
        return True
    if not (old.traits.is_conversion or new.traits.is_conversion):
        return False
    source, piece, converted = (new, other, one) if old.traits.is_conversion else (old, one, other)
    is_word_piece = "##s" in source.vocabulary and "▁" not in source.vocabulary
    return is_word_piece and converted == (piece[2:] if piece.startswith("##") else f"▁{piece}")


def _reordered(old: Sequence[Merge], new: Sequence[Merge]) -> Iterator[tuple[Merge, int | None, int | None]]:
    """The merges that one side lacks, and the fewest whose moving explains the new order."""
    if old == new:
        return
    before, after = ({merge: rank for rank, merge in enumerate(merges)} for merges in (old, new))
    kept = _longest_increasing([after[merge] for merge in sorted(before, key=before.__getitem__) if merge in after])
    yield from ((merge, rank, after.get(merge)) for merge, rank in before.items() if after.get(merge) not in kept)
    yield from ((merge, None, rank) for merge, rank in after.items() if merge not in before)


def _longest_increasing(values: Sequence[int]) -> set[int]:
    """A longest increasing subsequence. difflib would take quadratic time on a shuffled list."""
    ends: list[int] = []
    previous: dict[int, int | None] = {}
    for value in values:
        place = bisect_left(ends, value)
        previous[value] = ends[place - 1] if place else None
        ends[place : place + 1] = [value]
    longest, last = set(), ends[-1] if ends else None
    while last is not None:
        longest.add(last)
        last = previous[last]
    return longest
