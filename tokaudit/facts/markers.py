"""What the spelling of a token says about it. A marker is any token that is no piece of ordinary text.

The shapes go from the strictest to the loosest. A check takes the one that fits what else it knows of the token.
"""

import re

CONTROL_SHAPE = re.compile(r"<[|｜][^<>|｜][^<>]{0,200}[|｜]>")
"""`<|this|>`, which no ordinary text has. It is a marker even where no table lists it."""
TAG = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Z_]{2,60}\]")
"""`<this>` or `[THIS]`, as chat formats write them. It finds markers inside a text, and finds HTML too."""
BRACKETED_WORD = re.compile(r"<[^<>\s]{1,60}>|\[[^\[\]\s]{1,60}\]")
"""A TAG or `[unused1]`. It holds no space, so it cannot hide a sentence."""
BRACKETED = re.compile(r"[<\[].*[>\]]", re.DOTALL)
"""Among tokens that are added or have a role, it tells markers from words and characters."""

RESERVED_NAME = re.compile(
    r"[<\[].{0,80}(?:reserved|unused|placeholder|dummy|(?:special|control|extra)_\d).{0,80}[>\]]", re.IGNORECASE
)
"""What vocabularies call the ids that they keep for later."""

_WORDS = re.compile(r"\s*(?:[^\W\d_]+(?:[ '-][^\W\d_]+)*|\d+|\s)\s*")
_MARKER_PIECE = re.compile(r"<(?!0x).*\w.*>|\[\w+\]|__\w+__")


def looks_like_marker(piece: str) -> bool:
    """For any piece of a vocabulary, which may also be a byte such as `<0x0A>` or an operator such as `<>`."""
    return _MARKER_PIECE.fullmatch(piece) is not None


def is_word(text: str) -> bool:
    """Whether an added token is plain text: words, a number or whitespace. `eng_Latn` and `madeupword0` are not."""
    return _WORDS.fullmatch(text.replace("▁", " ")) is not None
