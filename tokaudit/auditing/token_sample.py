"""Which added tokens to try in text, where a speech or image model has them by the hundred thousand."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from tokaudit.files.vocabulary import Token

ALL_UP_TO = 10_000
OF_A_SERIES, OF_THE_REST = 200, 5_000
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
    tried = {text for key, texts in groups.items() for text in _spread(texts, OF_A_SERIES if key[0] else OF_THE_REST)}
    return frozenset(token.text for token in tokens) - tried - {*needed}


def _listings(tokens: Sequence[Token], table: Sequence[Token]) -> list[object]:
    """For each token, whether the table gives it the same id, and with which flags. None where it lacks the token."""
    listed = {token.text: token for token in table}
    return [(each := listed.get(token.text)) and (each.id == token.id, _flags(each)) for token in tokens]


def _spread(texts: Sequence[str], most: int) -> Sequence[str]:
    """The first, the last, and others evenly between."""
    return texts if len(texts) <= most else [texts[step * (len(texts) - 1) // (most - 1)] for step in range(most)]
