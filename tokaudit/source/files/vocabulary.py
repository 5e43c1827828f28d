"""A token, and the alphabet in which byte-level vocabularies spell their bytes."""

import codecs
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    text: str
    added: bool = False
    special: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False


# GPT-2 spells a visible Latin-1 byte as itself, and moves the others, in order, to U+0100 and up.
_INVISIBLE = (*range(0x21), *range(0x7F, 0xA1), 0xAD)
_ALPHABET = "".join(chr(0x100 + _INVISIBLE.index(byte) if byte in _INVISIBLE else byte) for byte in range(256))
_BYTE_OF = {ord(letter): byte for byte, letter in enumerate(_ALPHABET)}


def byte_spelling(raw: bytes) -> str:
    """`raw` in the GPT-2 byte alphabet, where a space is "Ġ"."""
    return codecs.charmap_decode(raw, "strict", _ALPHABET)[0]  # type: ignore[arg-type, unused-ignore]


def spelled_bytes(text: str) -> bytes | None:
    """The bytes that `text` spells, or None if it has a character outside the GPT-2 byte alphabet."""
    try:
        return codecs.charmap_encode(text, "strict", _BYTE_OF)[0]
    except UnicodeEncodeError:
        return None
