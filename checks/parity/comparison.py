"""Compares two loaders of one tokenizer: piece by piece on texts, and id by id over their vocabularies."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import cached_property

from tokaudit import Failure, Found, Spellings, Tokenizer, Witness, show, show_decoded, spelled_bytes

MOST_TRIED = 200
OWN_PROMPT = "the chat template's own prompt"

Frame = tuple[list[int], list[int]]
"""The ids that go before a text, and those that go after it."""


class Outcome(Enum):
    SAME = "same"
    DIFFERENT = "different"
    TIE = "tie"
    """A Unigram model found the same pieces in another order, which scores the same."""
    KNOWS_MORE = "knows more"
    """A class with an id table of its own has an id for a character that its library calls unknown."""
    LEFT_OUT = "left out"


class Comparison:
    """A text is compared without BOS and EOS, and by piece, so that an id in `moved` is not found a second time."""

    def __init__(
        self,
        first: Tokenizer,
        second: Tokenizer,
        *,
        unshared: Iterable[str] = (),
        renumbered: Iterable[str] | None = None,
        leave_out: Callable[[str], bool] | None = None,
        spaced: bool = False,
    ) -> None:
        """`unshared` are tokens that only `first` can match: a text that spells or yields one is left out.

        With `renumbered`, ids may differ by a constant, and if they do, these pieces may have any id.
        With `spaced`, `first` is meant to put a space before a text, so `second` is given one.
        """
        self.first, self.second = first, second
        self._renumbered = None if renumbered is None else set(renumbered)
        self._leave_out, self._spaced = leave_out, spaced
        self._unshared = set(filter(None, unshared))
        self._spells_unshared = Spellings(self._unshared).occur_in
        unknown = first.roles.get("unk_token")
        self._unknown = unknown.id if unknown else None
        self._unshared_ids = {first.vocabulary.get(text) for text in self._unshared} - {self._unknown}
        self._is_unigram = is_unigram(first) or is_unigram(second)

    @cached_property
    def offset(self) -> int | None:
        """What `first` adds to each id of `second`. None for a Python class with a numbering of its own."""
        if self._renumbered is None:
            return 0
        ours, free = self.first.vocabulary, self._renumbered
        gaps = [ours[piece] - id for piece, id in self.second.vocabulary.items() if piece in ours and piece not in free]
        commonest, count = Counter(gaps or [0]).most_common(1)[0]
        if count * 2 < len(gaps) and not self.first.pipeline:
            return None
        # A shift that starts part of the way through is an inserted token, and no convention.
        return commonest if gaps and gaps[0] else 0

    @cached_property
    def moved(self) -> list[str]:
        """The pieces that both loaders have, under different ids."""
        if self.offset is None:
            return []
        free = (self._renumbered or ()) if self.offset else ()
        return [piece for piece in self._displaced if piece not in free]

    @cached_property
    def unmatched_texts(self) -> list[str]:
        """Texts for the pieces that only one loader has, which no corpus need contain."""
        ours, theirs = self.first.vocabulary, self.second.vocabulary
        if self._same_vocabulary:
            return []
        texts = own_texts(self.first, sorted(ours.keys() - theirs.keys() - self._unshared)[:MOST_TRIED])
        # An added token often takes over the id of a placeholder.
        taken = {token.id - (self.offset or 0) for token in self.first.added}
        lost = sorted(piece for piece in theirs.keys() - ours.keys() if theirs[piece] not in taken)
        return texts + own_texts(self.second, lost[:MOST_TRIED])

    def outcomes(self, texts: Sequence[str]) -> list[Outcome]:
        kept = [
            text for text in texts if not (self._spells_unshared(text) or (self._leave_out and self._leave_out(text)))
        ]
        given = [f" {text}" if text[:1] not in " ▁" else text for text in kept] if self._spaced else kept
        results = zip(kept, self.first.path.bare.encode(kept), self.second.path.bare.encode(given), strict=True)
        judged = {text: self._judge(ours, theirs) for text, ours, theirs in results}
        return [judged.get(text, Outcome.LEFT_OUT) for text in texts]

    def differs(self, texts: Sequence[str]) -> list[bool]:
        return [outcome is Outcome.DIFFERENT for outcome in self.outcomes(texts)]

    def ties(self, texts: Sequence[str]) -> list[bool]:
        return [outcome is Outcome.TIE for outcome in self.outcomes(texts)]

    def knows_more(self, texts: Sequence[str]) -> list[bool]:
        return [outcome is Outcome.KNOWS_MORE for outcome in self.outcomes(texts)]

    def show(self, text: str) -> Witness:
        return show(text, self.first.path.bare, self.second.path.bare)

    def show_moved(self, moved: Sequence[str] | None = None) -> Witness | None:
        """A moved token's own text, or else its id decoded: not every token can be reached from text."""
        pieces, offset = (moved or self.moved)[:MOST_TRIED], self.offset or 0
        ids = {self.first.vocabulary[piece] for piece in pieces}
        texts = sorted(own_texts(self.first, pieces), key=lambda text: text != text.strip())
        results = (each.path.bare.encode(texts, may_fail=True) for each in (self.first, self.second))
        for text, ours, theirs in zip(texts, *results, strict=True):
            if isinstance(ours, Failure) or isinstance(theirs, Failure):
                continue
            if ids.intersection(ours) and not ids.intersection(ours) <= {id + offset for id in theirs}:
                return self.show(text)
        singles = [] if offset else [[id] for id in sorted(ids)]
        decoded = (each.decode(singles, may_fail=True) for each in (self.first, self.second))
        for single, one, other in zip(singles, *decoded, strict=True):
            if str(one).strip() != str(other).strip():
                return show_decoded(single, self.first, self.second)
        return None

    @cached_property
    def _same_vocabulary(self) -> bool:
        return self.first.vocabulary == self.second.vocabulary

    @cached_property
    def _displaced(self) -> list[str]:
        ours, offset = self.first.vocabulary, self.offset or 0
        if not offset and self._same_vocabulary:
            return []
        return [piece for piece, id in self.second.vocabulary.items() if ours.get(piece, id + offset) != id + offset]

    @cached_property
    def _translation(self) -> dict[int, int | None]:
        """The ids of `second` for which `first` has another than the offset gives."""
        ours, theirs = self.first.vocabulary, self.second.vocabulary
        if self.offset is None:
            return {id: ours.get(piece, self._unknown) for piece, id in theirs.items()}
        table: dict[int, int | None] = {theirs[piece]: ours[piece] for piece in self._displaced}
        if self.offset and (unknown := self.second.roles.get("unk_token")):
            table[unknown.id] = self._unknown
        return table

    def _is_unlisted(self, id: int) -> bool:
        """A class in Python may keep control tokens past the library's ids, and leave them out of its vocabulary."""
        return id >= len(self.second.vocabulary) and id not in self.first.pieces

    def _fills_unknown(self, ours: list[int], theirs: list[int], expected: list[int | None]) -> bool:
        unknown = self.second.roles.get("unk_token")
        if self._renumbered is None or self.first.pipeline or not unknown or len(ours) != len(theirs):
            return False
        known, pieces = self.second.vocabulary, self.first.pieces
        return all(
            their == unknown.id and our in pieces and pieces[our] not in known and pieces[our] not in self._renumbered
            for our, their, wanted in zip(ours, theirs, expected, strict=True)
            if our != wanted
        )

    def _judge(self, ours: list[int] | Failure, theirs: list[int] | Failure) -> Outcome:
        if isinstance(ours, Failure) or isinstance(theirs, Failure) or not self._unshared_ids.isdisjoint(ours):
            return Outcome.LEFT_OUT
        if ours == theirs and self.offset == 0:
            return Outcome.SAME
        expected = [self._translation.get(id, id + (self.offset or 0)) for id in theirs]
        if ours == expected:
            return Outcome.SAME
        if self.second.is_native and not self.first.pipeline and any(map(self._is_unlisted, ours)):
            return Outcome.LEFT_OUT
        if self._fills_unknown(ours, theirs, expected):
            return Outcome.KNOWS_MORE
        if self._is_unigram and Counter(ours) == Counter(expected):
            pieces = self.first.pieces
            if len({"".join(pieces.get(id, "") for id in ids if id is not None) for ids in (ours, expected)}) == 1:
                return Outcome.TIE
        return Outcome.DIFFERENT


def own_texts(tokenizer: Tokenizer, pieces: Iterable[str], *, both: bool = True) -> list[str]:
    """For each piece, texts that are likely to produce it: the piece alone and after a word, or the likelier one."""
    added = {token.text for token in tokenizer.added}
    texts = []
    for piece in pieces:
        if piece in added:
            text = piece
        elif tokenizer.is_byte_level:
            text = (spelled_bytes(piece) or b"").decode(errors="ignore")
        elif byte := re.fullmatch("<0x([0-7][0-9A-F])>", piece):
            text = chr(int(byte[1], 16))
        else:
            text = piece.removeprefix("##").removesuffix("</w>").replace("▁", " ")
        if text:
            shapes = [text.strip(), f"a{text}"]
            texts += shapes if both else [shapes[text[0].isspace() or piece.startswith("##")]]
    return list(dict.fromkeys(filter(None, texts)))


def is_unigram(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer.pipeline.get("model", {}).get("type") == "Unigram")


def unlike(tokenizer: Tokenizer, ours: list[int] | Failure, theirs: list[int] | Failure) -> bool:
    """Whether another program's ids differ. In a Unigram model the same pieces in another order score alike."""
    if isinstance(ours, Failure) or isinstance(theirs, Failure) or ours == theirs:
        return False
    if is_unigram(tokenizer) and Counter(ours) == Counter(theirs):
        return len({"".join(map(tokenizer.spelling, ids)) for ids in (ours, theirs)}) > 1
    return True


def frame_around(bare: list[int], framed: list[int]) -> Frame | None:
    """None where the ids of the text itself are not among `framed`."""
    start = next((at for at in range(len(framed) + 1) if framed[at : at + len(bare)] == bare), None)
    return None if start is None else (framed[:start], framed[start + len(bare) :])


def described(found: Found, edge: str = "some unusual text") -> str:
    """What sort of text was found, for a message."""
    if found.prompt:
        return OWN_PROMPT
    return "ordinary text" if found.ordinary else edge
