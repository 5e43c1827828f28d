"""Finds a row's text in other text, to leave it out or to spell it as Python that reads it from the file."""

import ast
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

from tokaudit.programs.probing.snippets import literal
from tokaudit.source.corpus.reading import CorpusRow

STRETCH = 20
"""So many characters in common are the row's, as is the whole of a shorter text. A word or two may be anyone's."""
SHORTEST_TEXT = 4
_VARIABLE = "corpus_row"


class RowSpelling:
    def __init__(self, row: CorpusRow) -> None:
        self._row, values = row, list(_values(row.record, _VARIABLE))
        self._containers = {repr(value): way for way, value in values if value and isinstance(value, dict | list)}
        strings = [(way, value) for way, value in values if isinstance(value, str)]
        self._spellings: dict[str, str] = {}
        for way, text in strings:
            # Templates trim and escape a text, and an exception's words lose their line breaks.
            for spelled, python in (
                (text, way),
                (text.strip(), f"{way}.strip()"),
                (json.dumps(text, ensure_ascii=False)[1:-1], f"json.dumps({way}, ensure_ascii=False)[1:-1]"),
                (json.dumps(text)[1:-1], f"json.dumps({way})[1:-1]"),
                (repr(text)[1:-1], f"repr({way})[1:-1]"),
                (" ".join(text.split()), f"' '.join({way}.split())"),
            ):
                self._spellings.setdefault(spelled, python)
        self._all = "\0".join(self._spellings)
        short = {text for each in row.texts if SHORTEST_TEXT <= len(text := each.strip()) < STRETCH}
        self._short = re.compile(as_words(short & self._spellings.keys()))

    def masked(self, text: str, short_texts: bool = True, longest: int | None = None) -> str:
        """With an ellipsis for each stretch of the row. `short_texts` also takes its texts of a few words."""
        kept = ""
        for part, python in self._parts(text, short_texts):
            kept = f"{kept.removesuffix('…')}…" if python else kept + part
            if longest and len(kept) >= longest:
                break
        return kept[:longest]

    def script(self, script: str) -> str:
        """The same program, which takes from the file whatever its literals held of the row."""
        try:
            found = list(self._literals(ast.parse(script)))
        except (SyntaxError, ValueError):  # A plugin's own text.
            return self.masked(script)
        source = script.encode()  # The offsets of `ast` count bytes.
        starts = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
        for node, python in sorted(found, key=lambda pair: (pair[0].lineno, pair[0].col_offset), reverse=True):
            end = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
            source = source[: starts[node.lineno - 1] + node.col_offset] + python.encode() + source[end:]
        return f"{self._row.reader(_VARIABLE)}\n{source.decode()}" if found else script

    def _literals(self, node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
        if isinstance(node, ast.expr) and isinstance(text := _constant(node), str):
            if python := self._expression(text):
                yield node, python
        elif isinstance(node, ast.Dict | ast.List) and (way := self._containers.get(ast.unparse(node))):
            yield node, way
        elif not isinstance(node, ast.JoinedStr):
            for child in ast.iter_child_nodes(node):
                yield from self._literals(child)

    def _expression(self, text: str) -> str | None:
        """None for a text that has nothing of the row."""
        terms, is_quoting = [], False
        for python, parts in groupby(self._parts(text), key=itemgetter(1)):
            texts = [part for part, _ in parts]
            terms += [python] * len(texts) if python else [literal("".join(texts))]
            is_quoting |= bool(python)
        return None if not is_quoting else terms[0] if len(terms) == 1 else f"''.join([{', '.join(terms)}])"

    def _parts(self, text: str, short_texts: bool = True) -> Iterator[tuple[str, str | None]]:
        """The text in order: each stretch of the row with the Python that gives it, and each other character."""
        at = 0
        while at < len(text):
            part, python = text[at], None
            if len(start := text[at : at + STRETCH]) == STRETCH and start in self._all:
                found = self._stretches(text[at:], start)
                part, python = max(found, key=lambda pair: len(pair[0]), default=(part, None))
            if not python and short_texts and (short := self._short.match(text, at)):
                part, python = short[0], self._spellings[short[0]]
            yield part, python
            at += len(part)

    def _stretches(self, text: str, start: str) -> Iterator[tuple[str, str]]:
        for spelled, python in self._spellings.items():
            if (at := spelled.find(start)) >= 0:
                part = spelled if text.startswith(spelled) else os.path.commonprefix([text, spelled[at:]])  # noqa: RUF071
                yield part, python if part == spelled else f"{python}[{at}:{at + len(part)}]"


def as_words(texts: Iterable[str]) -> str:
    """A regex for the longest of these that is no part of a longer word."""
    choices = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
    return rf"(?a)(?<!\w)(?:{choices or '(?!)'})(?!\w)"


def literals(script: str) -> list[str]:
    """The strings in it. Its code may well be in a corpus of code too."""
    try:
        return [text for node in ast.walk(ast.parse(script)) if isinstance(text := getattr(node, "value", None), str)]
    except (SyntaxError, ValueError):
        return [script]


def _values(value: Any, way: str) -> Iterator[tuple[str, Any]]:
    """All that a record holds, also as JSON in a string, each with the Python that reaches it."""
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(each, f"{way}[{key!r}]")
    elif isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            yield from _values(json.loads(value), f"json.loads({way})")
    yield way, value


def _constant(node: ast.AST) -> Any:
    """The value of a constant, or of the sums and products that `literal` writes. Otherwise None."""
    match node:
        case ast.Constant(value):
            return value
        case ast.BinOp(ast.Constant(str() as text), ast.Mult(), ast.Constant(int() as times)):
            return text * times
        case ast.BinOp(left, ast.Add(), right):
            first, second = _constant(left), _constant(right)
            return first + second if isinstance(first, str) and isinstance(second, str) else None
    return None
