"""The two formats that share the suffix `.model`: SentencePiece models and tiktoken ranks."""

import re
from binascii import a2b_base64
from collections.abc import Sequence
from typing import Any, Protocol

from tokaudit.source.files.vocabulary import byte_spelling

USUAL_NAMES = (
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "spm.model",
    "tiktoken.model",
)
_NAME = re.compile(r"[^/]*\.(?:model|model\.v\w+|spm|tiktoken)")
_RANKS_START = re.compile(rb"\s*[A-Za-z0-9+/]+={0,2}[ \t]+\d+[ \t]*(?:[\r\n]|\Z)")
_PIECES_START = re.compile(rb"\r?\n.\r?\n.", re.DOTALL)  # The first piece and its text, each with a length.
NORMAL_PIECE, UNKNOWN_PIECE, CONTROL_PIECE, USER_DEFINED_PIECE = 1, 2, 3, 4


class Piece(Protocol):
    piece: str | bytes  # protobuf hands over bytes where a piece is not UTF-8
    type: int


class BrokenRanks(ValueError):
    def __init__(self, line: int) -> None:
        super().__init__("the line is not a base64 token followed by its rank")
        self.line = line


def is_model_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def starts_as_ranks(raw: bytes) -> bool:
    return _RANKS_START.match(raw) is not None


def starts_as_pieces(raw: bytes) -> bool:
    return _PIECES_START.match(raw) is not None


def read_ranks(raw: bytes) -> dict[str, int]:
    """Each token, in the GPT-2 byte spelling, with its rank. Raises BrokenRanks where tiktoken would raise."""
    ranks = {}
    for number, line in enumerate(raw.splitlines(), 1):
        if line:
            try:
                token, rank = line.split()
                ranks[byte_spelling(a2b_base64(token))] = int(rank)
            except ValueError:
                raise BrokenRanks(number) from None
    return ranks


def read_pieces(raw: bytes) -> Sequence[Piece]:
    """The pieces of a SentencePiece model in order of id; none if `raw` is something else, or is cut short."""
    if not raw or starts_as_ranks(raw):
        return ()
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    try:
        model = ModelProto.FromString(raw)
    except (DecodeError, UnicodeDecodeError):
        return ()
    # The specs come last, and what is cut off between two pieces still parses.
    pieces: Sequence[Piece] = model.pieces
    return pieces if model.HasField("trainer_spec") or model.HasField("normalizer_spec") else ()


def piece_text(piece: Piece) -> str:
    text = piece.piece
    return text if isinstance(text, str) else text.decode(errors="replace")


def piece_ids(pieces: Sequence[Piece]) -> dict[str, int]:
    """Text -> id. Where a text repeats, its last id."""
    texts: list[Any] = [piece.piece for piece in pieces]
    if bytes in map(type, texts):
        texts = list(map(piece_text, pieces))
    return dict(zip(texts, range(len(texts)), strict=True))
