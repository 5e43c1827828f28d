"""Finds tokens in text, in a time that does not grow with their number as a regular expression's would."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator


class Spellings:
    """The texts of some tokens. Where several start at one place, the longest is found."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = frozenset(filter(None, texts))
        lengths: dict[str, set[int]] = defaultdict(set)
        for text in self._texts:
            lengths[text[0]].add(len(text))
        self._lengths = {first: sorted(each, reverse=True) for first, each in lengths.items()}
        self._first = re.compile(f"[{re.escape(''.join(lengths))}]" if lengths else "(?!)")

    def occur_in(self, text: str) -> bool:
        """Whether the text spells any."""
        return bool(self._first.search(text)) and next(self._spans(text), None) is not None

    def within(self, text: str) -> list[str]:
        """Those that the text spells, in its order."""
        return [text[start:end] for start, end in self._spans(text)]

    def split(self, text: str) -> list[str]:
        """The stretches before, between and after them, empty ones included."""
        cuts = [0, *(at for span in self._spans(text) for at in span), len(text)]
        return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        at = 0
        while match := self._first.search(text, at):
            start, at = match.span()
            for length in self._lengths[match[0]]:
                if start + length <= len(text) and text[start : start + length] in self._texts:
                    at = start + length
                    yield start, at
                    break
