"""What a corpus costs in tokens: the lengths of its rows, and tokens per word for each script."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from tokaudit import Failure, Tokenizer

Ids = list[int]

UNSPACED = ("Han", "Japanese", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
"""They put no spaces between words, so each letter counts as one."""
_SCRIPTS = {"CJK": "Han", "IDEOGRAPHIC": "Han", "HIRAGANA": "Japanese", "KATAKANA": "Japanese"}
_NO_SCRIPT = ("MODIFIER", "")
_PERCENTILES = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}
_RUN = re.compile(r"([^ ])(?:[ ]*+\1)*+")


class Translation(dict[int, str]):
    """A table for `str.translate` that is filled as characters turn up."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, point: int) -> str:
        return self.setdefault(point, self._translate(chr(point)))


def encoded(tokenizer: Tokenizer, texts: Iterable[str]) -> dict[str, Ids | Failure]:
    """Text -> its ids without BOS and EOS. Unlike a path, it keeps no result."""
    distinct = list(dict.fromkeys(texts))
    return dict(zip(distinct, tokenizer.bare_ids(distinct), strict=True))


def framing(tokenizer: Tokenizer) -> tuple[Ids, Ids]:
    """The ids that a call puts before and after a text."""
    whole, bare = tokenizer.path("a"), tokenizer.path.bare("a")
    if isinstance(whole, Failure) or isinstance(bare, Failure):
        return [], []
    start = next((at for at in range(len(whole)) if whole[at : at + len(bare)] == bare), None)
    return ([], []) if start is None else (whole[:start], whole[start + len(bare) :])


def unknowns(tokenizer: Tokenizer, text: str, ids: Ids) -> int:
    """A text that spells the unknown token has lost nothing by it."""
    unk = tokenizer.roles.get("unk_token")
    return max(ids.count(unk.id) - text.count(unk.text), 0) if unk and unk.text else 0


class Scripts:
    """Cuts a text where its script changes. Digits, punctuation and symbols stay with the letters before them."""

    def __init__(self) -> None:
        self._names = ["Han", "Japanese"]
        self._codes = Translation(self._code)

    def runs(self, text: str) -> Iterator[tuple[str, str, int]]:
        """Each stretch's script, text and number of words."""
        codes, han, japanese = text.translate(self._codes), *map(self._code, "字あ")
        if japanese in codes:
            codes = codes.replace(han, japanese)
        found, start = list(_RUN.finditer(codes)), 0
        for run, following in zip(found, [*found[1:], None], strict=False):
            # A space belongs to the word after it.
            end = following.start() - (text[following.start() - 1] == " ") if following else len(text)
            name, part = self._names[ord(run[1]) - ord("A")], text[start:end]
            yield name, part, run[0].count(run[1]) if name in UNSPACED else len(part.split())
            start = end

    def _code(self, character: str) -> str:
        letter = unicodedata.normalize("NFKC", character)[0]
        word = re.split("[ -]", unicodedata.name(letter, ""))[0]
        if not (character.isalpha() and letter.isalpha()) or word in _NO_SCRIPT:
            return " "
        if (name := _SCRIPTS.get(word, word.title())) not in self._names:
            self._names.append(name)
        return chr(ord("A") + self._names.index(name))


class Figures:
    """Counts for one tokenizer, in memory that does not grow with the rows."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.before, self.after = framing(tokenizer)
        self._lengths: Counter[int] = Counter()
        self._scripts: dict[str, Counter[str]] = defaultdict(Counter)

    def length(self, ids: Ids, is_rendered: bool) -> int:
        """A chat template writes its own framing."""
        return len(ids) + (0 if is_rendered else len(self.before) + len(self.after))

    def count(
        self, sequences: dict[str, bool], runs: Sequence[tuple[str, str, int]], ids: dict[str, Ids | Failure]
    ) -> None:
        """One row, whose length is that of its longest sequence."""
        lengths = [self.length(got, flag) for text, flag in sequences.items() if isinstance(got := ids[text], list)]
        if lengths:
            self._lengths[max(lengths)] += 1
        for script, text, words in runs:
            if isinstance(got := ids[text], list):
                counts = self._scripts[script]
                counts["words"] += words
                counts["tokens"] += len(got)
                counts["unknown"] += unknowns(self.tokenizer, text, got)

    def measures(self) -> dict[str, Any]:
        scripts = {
            script: {
                "words": counts["words"],
                "tokens_per_word": round(counts["tokens"] / counts["words"], 2),
                "unknown_share": round(counts["unknown"] / max(counts["tokens"], 1), 6),
            }
            for script, counts in sorted(self._scripts.items(), key=lambda item: -item[1]["words"])
        }
        tokens = sum(length * rows for length, rows in self._lengths.items())
        return {"tokens": tokens, "lengths": self._percentiles(), "scripts": scripts}

    def _percentiles(self) -> dict[str, int]:
        lengths, rows = sorted(self._lengths), self._lengths.total()
        ranks = list(zip(lengths, accumulate(self._lengths[length] for length in lengths), strict=True))
        return {
            name: next(length for length, rank in ranks if 100 * rank >= percent * rows)
            for name, percent in _PERCENTILES.items()
            if rows
        }
