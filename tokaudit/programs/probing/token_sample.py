"""Which added tokens to try in text, where a speech or image model has them by the hundred thousand."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from zlib import crc32

from tokaudit.source.files.vocabulary import Token

ALL_UP_TO = 2_000
OF_A_SERIES, OF_THE_REST, ONE_IN = 200, 5_000, 100
"""The first ones are all tried, and a share of those after them."""
_NUMBER = re.compile(r"\d+")
_flags = attrgetter("added", "special", "lstrip", "rstrip", "single_word", "normalized")


def untried(tokens: Sequence[Token], tables: Iterable[Sequence[Token]], needed: Collection[str]) -> frozenset[str]:
    """The texts of the tokens that a sample leaves out. None of `needed` is among them.

    A series is spelled alike but for its numbers. A token with other flags, or one that some table of the files lists
    differently, is sampled apart from its neighbours, so that a single odd one is always tried.
    """
    shapes = [_NUMBER.sub("0", token.text) for token in tokens]
    sizes = Counter(shapes)
    series = [shape if sizes[shape] > OF_A_SERIES else None for shape in shapes]
    groups: dict[tuple[object, ...], list[str]] = defaultdict(list)
    listings = [_listings(tokens, table) for table in tables]
    for token, key in zip(tokens, zip(series, map(_flags, tokens), *listings, strict=True), strict=True):
        groups[key].append(token.text)
    tried = {text for key, texts in groups.items() for text in _picked(texts, OF_A_SERIES if key[0] else OF_THE_REST)}
    return frozenset(token.text for token in tokens) - tried - {*needed}


def _listings(tokens: Sequence[Token], table: Sequence[Token]) -> list[object]:
    """For each token, whether the table gives it the same id, and with which flags. None where it lacks the token."""
    listed = {token.text: token for token in table}
    return [(each := listed.get(token.text)) and (each.id == token.id, _flags(each)) for token in tokens]


def _picked(texts: Sequence[str], first: int) -> list[str]:
    """A text's own hash decides, so that an edit to other tokens brings no new subject into a finding."""
    return [*texts[:first], *(text for text in texts[first:] if crc32(text.encode(errors="replace")) % ONE_IN == 0)]
