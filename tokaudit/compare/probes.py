"""The texts that could tell two tokenizers apart, made from their tokens and from what changed."""

import codecs
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

from tokaudit.facts.pieces import piece_bytes
from tokaudit.programs.program import Program

LONGEST_PIECE = 1024
EVERYDAY = (
    *("a，b", "Ａ１", "a…", "m²", "ﬁ", "e\u0301", "a\u00a0b", "a\u3000b", "a\u200cb", "👩\u200d💻"),
    *("a ", "a\n", "\na", " a"),
)
"""Awkward text that people send every day, unlike control characters or piles of combining marks."""
_PACK = 32
_CONTEXTS = ("{}", "a{}", "{}a", "a {}", "a {} b", "q{}q", "\n{}", "{}\n", "1{}1", ".{}.", "{0}{0}", "中{}中")
_KINDS = ("a", "B", "é", "s", "1", "٣", " ", "\t", "\n", "\r", "'", ".", "/", "_", "$", "中", "あ", "\u0301", "😀")
_SPACES_TO_SOME = "\x0b\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000\ufeff"
"""Regex engines disagree on whether these match `\\s`."""
_GROUP = re.compile(r"(?<!\\)\((?:\?[<a-z]*[:=!]?)?([^()]*)\)")
_ESCAPES = {"s": " ", "d": "1", "w": "a", "n": "\n", "r": "\r", "t": "\t"}
_TAILS = [bytes([byte]) for byte in range(0x80, 0xC0)]
_HEADS = [bytes([byte]) for byte in range(0xC2, 0xF5)]


def raw(tokenizer: Program, piece: str) -> bytes:
    """The bytes of text that a piece of the model stands for."""
    return piece_bytes(piece[:LONGEST_PIECE], tokenizer.is_byte_level)


def own_texts(tokenizer: Program, pieces: Iterable[str]) -> list[str]:
    """For each piece, texts that are likely to give it: the piece alone and after a word."""
    added = {token.text for token in tokenizer.added}
    texts = (piece if piece in added else raw(tokenizer, piece).decode(errors="ignore") for piece in pieces)
    return list(dict.fromkeys(shape for text in texts if text for shape in (text.strip(), f"a{text}") if shape))


def around(texts: Iterable[str]) -> Iterator[str]:
    """Each text alone, between letters, between spaces and before a line break."""
    return (shape.format(text) for text in texts for shape in ("{}", "a{}b", "a {} b", "{}\nHi"))


def completions(part: bytes, most: int) -> list[str]:
    """Texts that hold these bytes, which may begin or end inside a character."""
    with suppress(UnicodeDecodeError):
        return [part.decode()]
    rest = part.lstrip(b"".join(_TAILS))
    starts = list(islice(_starts(part[: len(part) - len(rest)]), most))
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        middle = decoder.decode(rest)
    except UnicodeDecodeError:
        return []
    ends = list(islice(_ends(decoder.getstate()[0]), most))
    count = max(len(starts), len(ends)) if starts and ends else 0
    return [starts[at % len(starts)] + middle + ends[at % len(ends)] for at in range(count)]


def in_contexts(parts: Iterable[bytes], few: bool = False) -> Iterator[str]:
    for part in parts:
        texts = completions(part, 1 if few else 64)
        yield from texts
        yield from (context.format(text) for text in texts[:2] for context in _CONTEXTS[: 2 if few else None])


def overlaps(part: bytes, tokens: Sequence[bytes], most: int) -> Iterator[str]:
    """Texts in which another token competes with this one for its start or its end, or holds all of it.

    The order of two merges matters only there. Long overlaps and early tokens come first.
    """
    overlapping = [(len(part), token) for token in tokens if part in token]
    for size in range(min(len(part) - 1, 32), 0, -1):
        start, end = part[:size], part[-size:]
        overlapping += [
            (size, joined)
            for token in tokens
            if token.startswith(end) or token.endswith(start)
            for joined, fits in (
                (part + token[size:], token.startswith(end)),
                (token + part[size:], token.endswith(start)),
            )
            if fits
        ]
    return islice((text for _, joined in overlapping for text in completions(joined, 2)), most)


def token_texts(tokens: Iterable[bytes]) -> list[str]:
    """Every token's text. Words share a text, a line each, since a call costs more than a word."""
    texts = [text for token in tokens for text in completions(token, 1)]
    words = [text for text in texts if text.removeprefix(" ").isalnum()]
    packs = ["\n".join(words[start : start + _PACK]) for start in range(0, len(words), _PACK)]
    return [*packs, *(text for text in texts if not text.removeprefix(" ").isalnum())]


def boundaries() -> list[str]:
    """Where split patterns differ: between kinds of character, in runs and in contractions."""
    runs = [f"a{kind * length}b" for kind in _KINDS for length in (3, 4, 5, 9, 17, 65)]
    endings = [f"it'{case(end)}" for end in ("s", "t", "re", "ve", "m", "ll", "d") for case in (str.lower, str.upper)]
    endings += [f"O'{word}" for word in ("Sure", "Then", "Really", "Very", "More", "LLC", "Done")]
    runs += [shape.format(each) for each in _SPACES_TO_SOME for shape in ("a  {}a", "a\n\n{}a", "a {0}{0} a", ".{}.")]
    pairs = [shape.format(*pair) for pair in product(_KINDS, repeat=2) for shape in ("{0}{1}", "a{0}{0}{1}{1}a")]
    return [*map(chr, range(0x100)), *runs, *endings, *pairs, "1234567890"]


def characters(last: int = sys.maxunicode) -> list[str]:
    """Every assigned character, a few to a text."""
    assigned = [c for c in map(chr, range(last + 1)) if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    return ["".join(assigned[start : start + 2 * _PACK]) for start in range(0, len(assigned), 2 * _PACK)]


def literals(step: Any) -> Iterator[str]:
    """The strings that a step of a pipeline names, and likely matches of those that are patterns."""
    if isinstance(step, str) and len(step) <= LONGEST_PIECE:
        yield step
        yield from (text for choice in range(8) for text in _instances(step, choice))
        yield from re.findall(r"\w+", step)
    elif isinstance(step, Mapping):
        yield from literals([value for key, value in step.items() if key != "type"])
    elif isinstance(step, list):
        for item in step:
            yield from literals(item)


def _instances(pattern: str, choice: int) -> list[str]:
    """A guess at a match for each branch, with this alternative of every group. The pattern is never run."""
    plain = re.sub(r"\\[pP]\{\w+\}", "a", re.sub(r"\\[bBAZz]", "", pattern))
    plain = re.sub(
        r"(?<!\\)\[\^?(\\?.)[^\]]*\]", lambda match: match[1] if match[1][1:] else re.escape(match[1]), plain
    )
    for _ in range(8):
        plain = _GROUP.sub(lambda match: (options := match[1].split("|"))[choice % len(options)], plain)
    plain = re.sub(r"(\\?.)\{(\d{1,2})(?:,\d*)?\}", lambda match: match[1] * int(match[2]), plain)
    branches = re.split(r"(?<!\\)\|", re.sub(r"(?<!\\)[$?*+^]", "", plain))
    return [re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), branch) for branch in branches]


def _starts(tail: bytes) -> Iterator[str]:
    """The characters that end in these bytes."""
    if not tail:
        yield ""
    elif len(tail) <= 3:
        for fill in (b"", *_TAILS, *(b"\x9f" + byte for byte in _TAILS)):
            yield from _decodable(head + fill + tail for head in _HEADS)


def _ends(head: bytes) -> Iterator[str]:
    """The characters that begin with these bytes."""
    if not head:
        yield ""
        return
    missing = 2 + (head[0] >= 0xE0) + (head[0] >= 0xF0) - len(head)
    yield from _decodable(head + byte * missing for byte in _TAILS)


def _decodable(candidates: Iterable[bytes]) -> Iterator[str]:
    return (text for each in candidates if (text := each.decode(errors="ignore")).encode() == each)
