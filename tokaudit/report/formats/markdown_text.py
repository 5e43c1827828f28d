"""Hostile text in Markdown.

A backslash stops Markdown, but not GitHub's mentions, issue links and emoji. Code stops all of them, so whatever is not
a plain word becomes code.
"""

import re
from itertools import groupby

from tokaudit.report.formats.visible import visible

_PLAIN_WORD = re.compile(r"(?!.*GH-\d)\(?[a-z0-9]+(?:[-',][a-z0-9]+)*\)?[.,;:]?", re.IGNORECASE | re.ASCII)
_LONGEST_TEXT = 1500


def code(text: str, encoding: str) -> str:
    return _span(_clipped(text, encoding))


def prose(text: str, encoding: str) -> str:
    """For the rest of a line that has begun. At its start, `1.` would open a list."""
    parts = []
    # Further spaces stay with the next word, where code keeps them.
    words = re.split(r"(?<=[^ ]) (?=.)", _clipped(text, encoding))
    for plain, group in groupby(words, key=lambda word: not word or bool(_PLAIN_WORD.fullmatch(word))):
        run = " ".join(group)
        stop = run[-1] if len(run) > 1 and run[-1] in ",.;" else ""
        parts.append(run if plain else _span(run.removesuffix(stop)) + stop)
    return " ".join(parts)


def advice(text: str, encoding: str) -> str:
    """Like `prose`, for text whose author puts code in backticks."""
    first, *rest = re.split(r"(?:^| )`([^`]+)`([,.;:]?)(?: |$)", text[: _LONGEST_TEXT + 1])
    parts = [prose(first, encoding)]
    for marked, stop, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts += [code(marked, encoding) + stop, prose(after, encoding)]
    return " ".join(filter(None, parts))


def fence(lines: list[str], language: str) -> str:
    """`lines` are visible already."""
    body = "\n".join(lines)
    marks = _longer_than_any_in(body).ljust(3, "`")
    return f"{marks}{language}\n{body}\n{marks}"


def _span(text: str) -> str:
    marks = _longer_than_any_in(text)
    # A parser takes one space from each end, unless there is nothing else.
    pad = " " if text.strip() and {text[0], text[-1]} & {"`", " "} else ""
    return f"{marks}{pad}{text or ' '}{pad}{marks}"


def _longer_than_any_in(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def _clipped(text: str, encoding: str) -> str:
    # GitHub's parser gives up on a span whose marks are very long, so long runs of them are escaped.
    shown = re.sub("`{16,}", lambda run: "\\x60" * len(run[0]), visible(text[: _LONGEST_TEXT + 1], encoding))
    return shown if len(shown) <= _LONGEST_TEXT else f"{shown[:_LONGEST_TEXT]}..."
