"""What a corpus costs in tokens: the lengths of its rows, and the tokens that each script and language takes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from tokaudit import Failure, Tokenizer

Ids = list[int]

UNSPACED = ("Han", "Japanese", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
"""They put no spaces between words, so each letter counts as one."""
_SCRIPTS = {"CJK": "Han", "IDEOGRAPHIC": "Han", "HIRAGANA": "Japanese", "KATAKANA": "Japanese"}
_NO_SCRIPT = ("MODIFIER", "")
_PERCENTILES = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}
_MOST_GROUPS = 1_000
_RUN = re.compile(r"([^ ])(?:[ ]*+\1)*+")


class Translation(dict[int, str]):
    """A table for `str.translate` that is filled as characters turn up."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, point: int) -> str:
        return self.setdefault(point, self._translate(chr(point)))


def encoded(tokenizer: Tokenizer, texts: Iterable[str], *, fast: bool = False) -> dict[str, Ids | Failure]:
    """Text -> its ids without BOS and EOS. Unlike a path, it keeps no result."""
    distinct = list(dict.fromkeys(texts))
    return dict(zip(distinct, tokenizer.bare_ids(distinct, fast=fast), strict=True))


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
            self._names.append(name)  # Should two threads add it, both take the first.
        return chr(ord("A") + self._names.index(name))


@dataclass
class Figures:
    """Counts for one tokenizer, in memory that does not grow with the rows."""

    lengths: Counter[int] = field(default_factory=Counter)
    _groups: dict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def count(self, tokenizer: Tokenizer, runs: Sequence[tuple[str, str, str, int]], *, fast: bool = False) -> None:
        """Each run is a language, and what `Scripts.runs` gives."""
        ids = encoded(tokenizer, (text for _, _, text, _ in runs), fast=fast)
        for language, script, text, words in runs:
            if isinstance(got := ids[text], list):
                own = {"words": words, "characters": len(text), "tokens": len(got)}
                for group in [("scripts", script), *[("languages", language)] * bool(language)]:
                    self._groups[group].update(own, unknown=unknowns(tokenizer, text, got))

    def extend(self, later: "Figures") -> None:
        self.lengths.update(later.lengths)
        for group, counts in later._groups.items():
            if group in self._groups or len(self._groups) < _MOST_GROUPS:
                self._groups[group].update(counts)

    def measures(self) -> dict[str, Any]:
        """The script and the language with the most characters come first."""
        tokens = sum(length * rows for length, rows in self.lengths.items())
        measures: dict[str, Any] = {"tokens": tokens, "lengths": self._percentiles(), "scripts": {}}
        for (table, name), counts in sorted(self._groups.items(), key=lambda item: (-item[1]["characters"], item[0])):
            measures.setdefault(table, {})[name] = {
                "words": counts["words"],
                "characters": counts["characters"],
                "tokens": counts["tokens"],
                "tokens_per_word": round(counts["tokens"] / counts["words"], 2),
                "tokens_per_character": round(counts["tokens"] / counts["characters"], 3),
                "unknown_share": round(counts["unknown"] / max(counts["tokens"], 1), 6),
            }
        return measures

    def _percentiles(self) -> dict[str, int]:
        lengths, rows = sorted(self.lengths), self.lengths.total()
        ranks = list(zip(lengths, accumulate(self.lengths[length] for length in lengths), strict=True))
        return {
            name: next(length for length, rank in ranks if 100 * rank >= percent * rows)
            for name, percent in _PERCENTILES.items()
            if rows
        }
