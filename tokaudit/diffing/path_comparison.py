"""Runs the same texts through two paths, and finds the shortest whose ids the new one does not keep."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tokaudit.auditing.search import shrink
from tokaudit.auditing.witnesses import show
from tokaudit.diffing.model import TokenChange
from tokaudit.diffing.probes import BYTE_PIECE, raw
from tokaudit.engines.failure import Failure
from tokaudit.engines.paths import EncodePath, Ids
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.errors import Blocked
from tokaudit.files.spellings import Spellings
from tokaudit.report.finding import Witness

_SHRUNK_STARTS = 4


class NewTokens:
    """The tokens that only the new side has. A text that holds one may change."""

    def __init__(self, tokenizer: Tokenizer, added: Sequence[TokenChange]) -> None:
        self._tokenizer = tokenizer
        self._pieces = {change.new: change.token for change in added}
        self._whole = {token.text for token in tokenizer.added if token.id in self._pieces and token.text}
        self._spellings = Spellings(self._whole)

    def explain(self, text: str, ids: Ids) -> bool:
        """Whether the ids hold a new token that the text spells. Any other new id is a break."""
        pieces = {self._pieces[id] for id in ids if id in self._pieces}
        return any(self._spells(text, piece) for piece in pieces)

    def between(self, text: str) -> list[str]:
        """The rest of a text, which must still keep its ids."""
        return [part for part in self._spellings.split(text) if part and part != text]

    def _spells(self, text: str, piece: str) -> bool:
        if piece in self._whole and not BYTE_PIECE.fullmatch(piece):
            return _folded(piece.replace("▁", " ")) in _folded(text)
        return _folded(raw(self._tokenizer, piece).decode(errors="ignore")) in _folded(text)


class PathComparison:
    def __init__(self, old: EncodePath, new: EncodePath, new_tokens: NewTokens) -> None:
        self._old, self._new, self._new_tokens = old.using("old"), new.using("new"), new_tokens
        self.compared: set[str] = set()
        self.gap: str | None = None
        """Why some text could not be compared."""

    def require_running(self, texts: Sequence[str]) -> None:
        for path in (self._old, self._new):
            failures = [each for each in path.encode(texts, may_fail=True) if isinstance(each, Failure)]
            if 2 * len(failures) > len(texts):
                raise Blocked(
                    f"The {path.name} tokenizer fails on most texts: {failures[0]}. Run `tokaudit check` on it."
                )

    def breaks(self, texts: Sequence[str]) -> list[bool]:
        rows = zip(texts, self._old.encode(texts, may_fail=True), self._new.encode(texts, may_fail=True), strict=True)
        return [self._breaks(*row) for row in rows]

    def failing(self, texts: Iterable[str]) -> list[str]:
        asked = [text for text in dict.fromkeys(texts) if not re.search("[\ud800-\udfff]", text)]
        # A text that holds a new token may change, so the rest of that text is compared by itself.
        results = zip(
            asked, self._old.encode(asked, may_fail=True), self._new.encode(asked, may_fail=True), strict=True
        )
        excused = [text for text, old, new in results if old != new and not self._breaks(text, old, new)]
        asked += [part for text in excused for part in (*self._new_tokens.between(text), *text.split("\n"))]
        return [text for text, broken in zip(asked, self.breaks(asked), strict=True) if broken]

    def shortest(self, failing: Sequence[str], keep: Callable[[str], bool] = bool) -> str:
        starts = sorted(failing, key=len)[:_SHRUNK_STARTS]
        return min(
            (shrink(text, self.breaks, keep) for text in starts), key=lambda text: (len(text), not text.isalnum())
        )

    def witness(self, text: str) -> Witness:
        # The snippet would load both sides into one variable.
        return replace(show(text, self._old, self._new), script="")

    def _breaks(self, text: str, old: Ids | Failure, new: Ids | Failure) -> bool:
        for name, result, harmless in (("old", old, ("raised",)), ("new", new, ("raised", "crash", "hang"))):
            if isinstance(result, Failure) and result.kind not in harmless:
                self.gap = (
                    self.gap or f"The {name} tokenizer left texts unanswered: {result}. Run `tokaudit check` on it."
                )
                return False
        if isinstance(old, Failure):  # It had no ids to keep.
            return False
        self.compared.add(text)
        return isinstance(new, Failure) or (old != new and not self._new_tokens.explain(text, new))


def _folded(text: str) -> str:
    """Without what a normalizer may change before a token is matched: case, accents, width and spacing."""
    return "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if unicodedata.category(c)[0] not in "CMZ")
