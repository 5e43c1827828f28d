"""Every Han ideograph, from a table, since `unicodedata` differs between Pythons."""

from functools import cache

# The first and last assigned code point. The commonest block leads, so that witnesses are familiar characters.
_RANGES = (
    (0x4E00, 0x9FFF),  # CJK Unified Ideographs
    (0x3400, 0x4DBF),  # Extension A
    (0x20000, 0x2A6DF),  # B
    (0x2A700, 0x2B73F),  # C
    (0x2B740, 0x2B81E),  # D
    (0x2B820, 0x2CEAD),  # E
    (0x2CEB0, 0x2EBE0),  # F
    (0x30000, 0x3134A),  # G
    (0x31350, 0x323AF),  # H
    (0x2EBF0, 0x2EE5D),  # I
    (0x323B0, 0x33479),  # J
    (0xF900, 0xFA6D),  # CJK Compatibility Ideographs, on both sides of a gap
    (0xFA70, 0xFAD9),
    (0x2F800, 0x2FA1D),  # CJK Compatibility Ideographs Supplement
)


@cache
def han_characters() -> str:
    """Each assigned character of the unified and the compatibility blocks, once."""
    return "".join("".join(map(chr, range(first, last + 1))) for first, last in _RANGES)
