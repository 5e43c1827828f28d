"""What differs between two vocabularies, two lists of merges and two tables of scores."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokaudit.compare.side import Merge, Side
from tokaudit.programs.program import Program

Table = dict[str, int]
_PADDING = re.compile(r"\[PAD\d+\]")


@dataclass(frozen=True)
class TokenChange:
    """A token's id on each side, or None where it has none."""

    token: str
    old: int | None
    new: int | None


@dataclass(frozen=True)
class MergeChange:
    """A merge's rank on each side, or None where it has none."""

    file: str
    left: str
    right: str
    old: int | None
    new: int | None


@dataclass(frozen=True)
class Change:
    """A named value on each side, or None where it has none."""

    name: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Tokens:
    """How the second vocabulary differs from the first."""

    offset: int | None = 0
    """What the first adds to each id of the second. None for a Python class with a numbering of its own."""
    added: Sequence[TokenChange] = ()
    removed: Sequence[TokenChange] = ()
    displaced: Sequence[TokenChange] = ()
    """Those whose ids differ by something else than the offset."""
    moved: Sequence[TokenChange] = ()
    """The displaced ones that are not free to have any id."""
    taken_over: Collection[int | None] = ()
    """The ids of the second to which the first gave an added token, as is often done with a placeholder's."""

    @property
    def differ(self) -> bool:
        return bool(self.offset != 0 or self.added or self.removed or self.displaced)

    def keep(self, ids: Sequence[int]) -> bool:
        """Whether these ids of the first stand for the same tokens in the second."""
        return self._lost.isdisjoint(ids)

    @cached_property
    def _lost(self) -> set[int | None]:
        return {each.old for each in (*self.removed, *self.displaced)}


def changes(old: Mapping[str, Any], new: Mapping[str, Any], *, shared_only: bool = False) -> list[Change]:
    names = [name for name in {**old, **new} if not shared_only or (name in old and name in new)]
    return [Change(name, old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)]


def token_changes(old: Program, new: Program, renumbered: Collection[str] | None = None) -> Tokens:
    """With `renumbered`, ids may differ by a constant, and if they do, these pieces may have any id."""
    if new.traits.is_served or old.vocabulary == new.vocabulary:
        return Tokens()
    offset = 0 if renumbered is None else _offset(old, new, renumbered)
    shift = offset or 0
    before, after = _unshared_entries(old, new, shift)
    if old.recipe.library != new.recipe.library and offset == 0:
        before, after = _without_respelled(old, new, before, after)
    displaced = [TokenChange(piece, id, after[piece]) for piece, id in before.items() if piece in after]
    free = (renumbered or ()) if offset else ()
    return Tokens(
        offset,
        added=[TokenChange(piece, None, id) for piece, id in after.items() if piece not in before],
        removed=[TokenChange(p, id, None) for p, id in before.items() if p not in after and not is_padding(old, p)],
        displaced=displaced,
        moved=[] if offset is None else [each for each in displaced if each.token not in free],
        taken_over={token.id - shift for token in old.added},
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


def _unshared_entries(old: Program, new: Program, shift: int) -> tuple[Table, Table]:
    """Each side's entries that the other lacks, by id, once `shift` is added to the ids of the new one."""
    ours = old.vocabulary
    theirs = {piece: id + shift for piece, id in new.vocabulary.items()} if shift else new.vocabulary
    after = {piece: id - shift for piece, id in sorted(theirs.items() - ours.items(), key=_by_id)}
    return dict(sorted(ours.items() - theirs.items(), key=_by_id)), after


def _without_respelled(old: Program, new: Program, before: Table, after: Table) -> tuple[Table, Table]:
    respelled = {id for id in {*before.values()} & {*after.values()} if _same_token(old, new, id)}
    before, after = ({piece: id for piece, id in each.items() if id not in respelled} for each in (before, after))
    return before, after


def _by_id(row: tuple[str, int]) -> tuple[int, str]:
    return row[1], row[0]


def _offset(old: Program, new: Program, free: Collection[str]) -> int | None:
    ours = old.vocabulary
    gaps = [ours[piece] - id for piece, id in new.vocabulary.items() if piece in ours and piece not in free]
    commonest, count = Counter(gaps or [0]).most_common(1)[0]
    if count * 2 < len(gaps) and not old.pipeline:
        return None
    # A shift that starts part of the way through is an inserted token, and no convention.
    return commonest if gaps and gaps[0] else 0


def is_padding(tokenizer: Program, piece: str) -> bool:
    """Whether this is a name that a converter made up for an empty row."""
    return tokenizer.traits.is_conversion and bool(_PADDING.fullmatch(piece))


def _same_token(old: Program, new: Program, id: int) -> bool:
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
