"""Judges the ids that two programs give one text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from functools import cached_property

from tokaudit.compare.allowances import Allowances
from tokaudit.compare.mismatch import Aspect
from tokaudit.compare.probes import raw
from tokaudit.compare.tables import Tokens
from tokaudit.facts.markers import looks_like_marker
from tokaudit.facts.pieces import BYTE_PIECE
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import EncodePath, Ids
from tokaudit.programs.program import Program
from tokaudit.source.files.spellings import Spellings

_UNANSWERED = ("crash", "hang", "untried"), ("untried",)
"""For each side, the failures that leave open whether the two agree."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class Outcome(Enum):
    SAME = "same"
    DIFFERENT = "different"
    FAILS = "fails"
    """The second side raises, crashes or hangs."""
    TIE = "tie"
    """A Unigram model found the same pieces in another order, which scores the same."""
    UNK_IN_LIBRARY = "unk in library"
    """A class with an id table of its own has an id for a character that its library calls unknown."""
    OTHER_READING = "other reading"
    """The second side follows one of the first side's other loaders."""
    NEW_TOKEN = "new token"
    LEFT_OUT = "left out"


class Encodings:
    """One pair of paths, such as both sides' `call` without BOS and EOS."""

    def __init__(
        self, first: EncodePath, second: EncodePath, tokens: Tokens, allowed: Allowances, may_fail: bool
    ) -> None:
        self.paths = first, second
        self._judged: dict[str, Outcome] = {}
        self.gap: str | None = None
        """Why some text could not be compared."""
        self._first, self._second = first.tokenizer, second.tokenizer
        self._tokens, self._allowed, self._may_fail = tokens, allowed, may_fail
        self._aspect = Aspect.IDS if first.keywords.get("add_special_tokens") is False else Aspect.FRAMING
        self.spells_unshared = Spellings(allowed.unshared).occur_in
        unknown = self._first.roles.get("unk_token")
        self._unknown = unknown.id if unknown else None
        self._unshared_ids = {self._first.vocabulary.get(text) for text in allowed.unshared if text} - {self._unknown}

    def outcomes(self, texts: Sequence[str]) -> list[Outcome]:
        new = [text for text in dict.fromkeys(texts) if text not in self._judged]
        kept = [text for text in new if not (self.spells_unshared(text) or _SURROGATE.search(text))]
        ours, theirs = self.paths[0].encode(kept, may_fail=self._may_fail), self._theirs(kept)
        judged = {text: self._judge(text, *ids) for text, *ids in zip(kept, ours, theirs, strict=True)}
        for reading in self._allowed.readings:
            differing = [text for text, outcome in judged.items() if outcome is Outcome.DIFFERENT]
            judged |= dict.fromkeys(self.following(reading, differing), Outcome.OTHER_READING)
        for text, outcome in judged.items():
            if outcome is not Outcome.SAME and outcome is not Outcome.LEFT_OUT:
                aspect = Aspect.FAILURE if outcome is Outcome.FAILS else self._aspect
                judged[text] = Outcome.LEFT_OUT if self._allowed.excused(aspect, text) else outcome
        self._judged |= dict.fromkeys(new, Outcome.LEFT_OUT) | judged
        return [self._judged[text] for text in texts]

    @property
    def compared(self) -> list[str]:
        """The texts so far that both sides were held to."""
        return [text for text, outcome in self._judged.items() if outcome not in (Outcome.LEFT_OUT, Outcome.NEW_TOKEN)]

    def are(self, outcome: Outcome, texts: Sequence[str]) -> list[bool]:
        return [each is outcome for each in self.outcomes(texts)]

    def differs(self, texts: Sequence[str]) -> list[bool]:
        return self.are(Outcome.DIFFERENT, texts)

    def changed(self, texts: Sequence[str]) -> list[bool]:
        """Whether each text gets other ids, or none."""
        return [each in (Outcome.DIFFERENT, Outcome.FAILS) for each in self.outcomes(texts)]

    def following(self, reading: Program, texts: Sequence[str]) -> list[str]:
        """The texts on which the second side gives the ids of this other loader."""
        if self._aspect is Aspect.FRAMING and not reading.traits.adds_framing:
            return []
        # A library that does not find the added tokens would excuse a program that splits them.
        fair = [text for text in texts if reading.traits.finds_added or not self._spells_added(text)]
        expected = reading.path.using(**self.paths[0].keywords).encode(fair, may_fail=True)
        return [
            text
            for text, ours, theirs in zip(fair, expected, self._theirs(fair), strict=True)
            if isinstance(ours, list) and isinstance(theirs, list) and (ours == theirs or self._is_tie(ours, theirs))
        ]

    def beside_new_tokens(self, texts: Sequence[str]) -> list[str]:
        """The rest of each text that a new token changes, which must still keep its ids."""
        if not self._new_pieces:
            return []
        changed = (text for text, is_new in zip(texts, self.are(Outcome.NEW_TOKEN, texts), strict=True) if is_new)
        split = Spellings(self._new_added).split
        return [part for text in changed for part in (*split(text), *text.split("\n")) if part and part != text]

    def _theirs(self, texts: Sequence[str]) -> list[Ids | Failure]:
        given = [f" {text}" if text[:1] not in " ▁" else text for text in texts] if self._allowed.spaced else texts
        return self.paths[1].encode(given, may_fail=self._may_fail)

    def _judge(self, text: str, ours: Ids | Failure, theirs: Ids | Failure) -> Outcome:
        if isinstance(ours, Failure) or isinstance(theirs, Failure):
            return self._failed(ours, theirs)
        if not self._unshared_ids.isdisjoint(ours):
            return Outcome.LEFT_OUT
        if ours == theirs and self._tokens.offset == 0:
            return Outcome.SAME
        expected = self._in_first_ids(theirs)
        if ours == expected:
            return Outcome.SAME
        if any(self._spells(text, self._new_pieces[id]) for id in self._new_pieces.keys() & theirs):
            return Outcome.NEW_TOKEN
        if self._allowed.by_piece and self._second.is_native and any(map(self._is_unlisted, ours)):
            return Outcome.LEFT_OUT
        if self._fills_unknown(ours, theirs, expected):
            return Outcome.UNK_IN_LIBRARY
        return Outcome.TIE if self._is_tie(ours, expected) else Outcome.DIFFERENT

    def _failed(self, ours: Ids | Failure, theirs: Ids | Failure) -> Outcome:
        for path, result, unanswered in zip(self.paths, (ours, theirs), _UNANSWERED, strict=True):
            if isinstance(result, Failure) and result.kind in unanswered:
                self.gap = self.gap or f"The {path.name} tokenizer left texts unanswered: {result}."
                return Outcome.LEFT_OUT
        # A server refuses an empty prompt.
        return Outcome.LEFT_OUT if isinstance(ours, Failure) or not ours else Outcome.FAILS

    def _in_first_ids(self, theirs: Ids) -> Sequence[int | None]:
        offset = self._tokens.offset or 0
        return [self._translation.get(id, id + offset) for id in theirs] if self._allowed.by_piece else theirs

    @cached_property
    def _translation(self) -> dict[int, int | None]:
        """The ids of the second side for which the first has another than the offset gives."""
        if self._tokens.offset is None:
            ours = self._first.vocabulary
            return {id: ours.get(piece, self._unknown) for piece, id in self._second.vocabulary.items()}
        table = {each.new: each.old for each in self._tokens.displaced if each.new is not None}
        if self._tokens.offset and (unknown := self._second.roles.get("unk_token")):
            table[unknown.id] = self._unknown
        return table

    def _is_tie(self, ours: Ids, theirs: Sequence[int | None]) -> bool:
        if not (self._allowed.ties and (self._first.is_unigram or self._second.is_unigram)):
            return False
        spelled = {"".join(self._first.pieces.get(id, "") for id in ids if id is not None) for ids in (ours, theirs)}
        return len(spelled) == 1 and Counter(ours) == Counter(theirs)

    def _is_unlisted(self, id: int) -> bool:
        """A class in Python may keep control tokens past the library's ids, and leave them out of its vocabulary."""
        return not self._first.pipeline and id >= len(self._second.vocabulary) and id not in self._first.pieces

    def _fills_unknown(self, ours: Ids, theirs: Ids, expected: Sequence[int | None]) -> bool:
        unknown, free = self._second.roles.get("unk_token"), self._allowed.renumbered
        if free is None or self._first.pipeline or not unknown or len(ours) != len(theirs):
            return False
        known, pieces = self._second.vocabulary, self._first.pieces
        return all(
            their == unknown.id and our in pieces and pieces[our] not in known and pieces[our] not in free
            for our, their, wanted in zip(ours, theirs, expected, strict=True)
            if our != wanted
        )

    @cached_property
    def _new_pieces(self) -> dict[int | None, str]:
        """Pieces that the first side lacks, and markers that only the second lists as added tokens."""
        if not self._allowed.new_tokens:
            return {}
        listed = {token.text for token in self._first.added}
        markers = {t.id: t.text for t in self._second.added if t.text not in listed and looks_like_marker(t.text)}
        return {each.new: each.token for each in self._tokens.added} | markers

    @cached_property
    def _new_added(self) -> set[str]:
        return {token.text for token in self._second.added if token.id in self._new_pieces}

    def _spells(self, text: str, piece: str) -> bool:
        """A new id that the text does not spell is no excuse."""
        if piece in self._new_added and not BYTE_PIECE.fullmatch(piece):
            return _folded(piece.replace("▁", " ")) in _folded(text)
        return _folded(raw(self._second, piece).decode(errors="ignore")) in _folded(text)

    def _spells_added(self, text: str) -> bool:
        return self._added.occur_in(text)

    @cached_property
    def _added(self) -> Spellings:
        return Spellings(token.text for token in self._first.added if token.text.strip())


def _folded(text: str) -> str:
    """Without what a normalizer may change before a token is matched: case, accents, width and spacing."""
    return "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if unicodedata.category(c)[0] not in "CMZ")
