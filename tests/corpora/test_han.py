import unicodedata

from tokaudit_corpora.han import han_characters


def test_it_has_every_ideograph_that_python_knows_and_nothing_else_that_it_knows():
    ours = set(han_characters())
    prefixes = ("CJK UNIFIED IDEOGRAPH", "CJK COMPATIBILITY IDEOGRAPH")
    known = {c for c in map(chr, range(0x3400, 0x34000)) if unicodedata.name(c, "").startswith(prefixes)}
    assert known <= ours
    assert {unicodedata.category(c) for c in ours - known} <= {"Cn"}
    assert len(ours) == len(han_characters())
