"""How pieces spell text: with byte pieces, in GPT-2's byte alphabet, and with marks for the edges of words."""

import re

from tokaudit.programs.program import Program
from tokaudit.source.files.vocabulary import byte_spelling, spelled_bytes

BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
NEVER_IN_UTF8 = (0xC0, 0xC1, *range(0xF5, 0x100))
# A longer run of # or @ is text.
_WORD_MARKS = re.compile(r"^##(?=[^#]|#$)|(?<=.)</w>$|(?<=[^@▁])@@$")


def byte_piece(byte: int, is_byte_level: bool = False) -> str:
    """The token for one byte, as byte fallback spells it or in GPT-2's alphabet."""
    return byte_spelling(bytes([byte])) if is_byte_level else f"<0x{byte:02X}>"


def unmarked(piece: str) -> str:
    """Without WordPiece's `##` and BPE's `</w>` or `@@`, and with a space for SentencePiece's `▁`."""
    return _WORD_MARKS.sub("", piece).replace("▁", " ")


def piece_bytes(piece: str, is_byte_level: bool) -> bytes:
    """The bytes of text that a piece stands for."""
    if byte := BYTE_PIECE.fullmatch(piece):
        return bytes.fromhex(byte[1])
    if is_byte_level and (raw := spelled_bytes(piece.removesuffix("</w>") or piece)) is not None:
        return raw
    return unmarked(piece).encode(errors="ignore")


def token_bytes(program: Program, id: int) -> bytes:
    """The same for an id of any program."""
    return piece_bytes(program.pieces.get(id, ""), program.is_byte_level)


def piece_text(piece: str, is_byte_level: bool) -> str | None:
    """The text that a piece stands for. None if it starts or ends inside a character."""
    try:
        return piece_bytes(piece, is_byte_level).decode()
    except UnicodeDecodeError:
        return None
