"""Punctuation that a tokenizer folds into other punctuation by design, as ALBERT does with two backticks."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import chain

from tokaudit import Audit, Tokenizer, Use

STOCK_QUOTES = ("``", "''")
"""ALBERT, XLNet and their kin were trained with these as a double quote, whatever their head."""
RUNS = (*STOCK_QUOTES, "--", "...", ",,")
BLOCKS = (range(0x100), range(0x2010, 0x205F), range(0x3000, 0x3040), range(0xFF00, 0xFF66))


def is_punctuation(text: str) -> bool:
    return bool(text) and all(c == "`" or unicodedata.category(c)[0] == "P" for c in text)


def folds(
    audit: Audit, tokenizer: Tokenizer, replaced: Iterable[str], is_exact: bool, plain: Callable[[str], str]
) -> dict[str, str]:
    """Marks -> the marks that they become. `plain` takes out what any family may change. A deletion is no fold."""

    def folded(by: Tokenizer, marks: Iterable[str]) -> dict[str, str]:
        marks = list(dict.fromkeys(marks))
        results = zip(marks, by.roundtrip([f"a{mark}b" for mark in marks], may_fail=True), strict=True)
        between = ((mark, re.fullmatch("a(.+)b", plain(back))) for mark, back in results if isinstance(back, str))
        return {mark: got[1] for mark, got in between if got and got[1] != plain(mark) and is_punctuation(got[1])}

    if Use.DECODE not in audit.uses:
        found = folded(tokenizer, filter(is_punctuation, chain(RUNS, replaced, map(chr, chain(*BLOCKS)))))
    else:
        found = {} if is_exact else {mark: to for mark, to in folded(tokenizer, STOCK_QUOTES).items() if to == '"'}
    if found and (reference := audit.reference):  # What the class does against tokenizer.json is no design.
        return dict(found.items() & folded(reference, found).items())
    return found
