"""A folder's files, each read and parsed at most once. No content, however malformed, makes a method raise."""

import ast
import builtins
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tokaudit.core.finding import Location
from tokaudit.source.files import models
from tokaudit.source.files.gguf_copy import read_copy
from tokaudit.source.files.jsonspan import Spans
from tokaudit.source.files.names import is_template
from tokaudit.source.files.problems import (
    Problem,
    conflict_problem,
    encoding_problem,
    lines_problem,
    merges_problem,
    padding_problem,
    parse_json,
    parse_python,
    stand_in_problem,
)
from tokaudit.source.files.restating import parse_value

__all__ = ["Files", "Problem"]


class Files:
    """The audited files, each read and parsed at most once. No content makes a method raise."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
        self.names: tuple[str, ...] = tuple(sorted(p.relative_to(folder).as_posix() for p in paths if p.is_file()))
        self._present = frozenset(self.names)
        self._unreadable: dict[str, Problem] = {}
        # Caches of the instance, so that a fleet's folders are freed one by one.
        self._bytes = cache(self._read)
        self._text = cache(lambda name: self.bytes(name).decode(errors="replace"))
        self._spans = cache(lambda name: Spans(self.text(name)))
        self._json = cache(lambda name: parse_json(name, self.bytes(name)))
        self._python = cache(lambda name: parse_python(name, self.bytes(name)))
        self._pieces = cache(lambda name: models.read_pieces(self.bytes(name)))
        self._ranks = cache(self._parse_ranks)
        self._gguf = cache(lambda name: read_copy(self.bytes(name)))
        self._no_object: dict[str, dict[str, Any]] = {}

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._present

    def bytes(self, name: str) -> builtins.bytes:
        """The file's content; empty if there is no such file."""
        return self._bytes(name)

    def text(self, name: str) -> str:
        """The content as UTF-8, with U+FFFD for what is not, and with its line ends as they are."""
        return self._text(name)

    def json(self, name: str) -> dict[str, Any]:
        """The file's object; empty if it is missing, broken or no object. It is shared, so don't change it."""
        parsed = self._json(name)
        return self._no_object.setdefault(name, {}) if isinstance(parsed, Problem) else parsed

    def value(self, name: str) -> Any:
        """What a JSON file of any shape holds, or a text file's lines. None where it cannot be read."""
        return parse_value(name, self.bytes(name))

    def tree(self, name: str) -> ast.Module | None:
        """The syntax tree of a Python file, unless it is missing or broken."""
        parsed = self._python(name)
        return parsed if name in self and isinstance(parsed, ast.Module) else None

    def pieces(self, name: str) -> Sequence[models.Piece]:
        """The pieces of a SentencePiece model; none for any other file."""
        return self._pieces(name)

    def ranks(self, name: str) -> dict[str, int]:
        """The tokens of a tiktoken ranks file in the GPT-2 byte spelling; none for any other file."""
        parsed = self._ranks(name)
        return {} if isinstance(parsed, Problem) else parsed

    def gguf(self, name: str) -> Mapping[str, Any]:
        """A GGUF file's metadata, arrays as lists; empty if it cannot be read. It is shared, so don't change it."""
        return self._gguf(name).metadata

    def gguf_entries(self, name: str) -> Mapping[str, tuple[int, int]]:
        """Key -> where a GGUF file has it and its value, from the first byte to the one after the last."""
        return self._gguf(name).entries

    def get(self, name: str, *keys: str | int) -> Any:
        """The value at `keys` in a JSON file or in GGUF metadata, or None."""
        depth, value = self._descend(name, keys)
        return value if depth == len(keys) else None

    def locate(self, name: str, *keys: str | int) -> Location:
        """The line of the deepest of `keys` that a JSON file has."""
        depth, value = self._descend(name, keys)
        existing = keys[:depth]
        if name.endswith(".gguf"):
            return Location(name, None, existing)
        if existing and self.text(name).find("\n", 0, -1) < 0:  # A minified vocabulary takes seconds to walk.
            return Location(name, 1, existing)
        if existing and isinstance(value, dict | list) and (offset := self._only_table(name, existing[-1])):
            return Location(name, self._line(name, offset), existing)
        found = self._spans(name).at(existing) if existing else None
        return Location(name, self._line(name, found.key_start) if found else None, existing)

    def find(self, name: str, needle: str) -> Location:
        """The first line that has `needle`, else the file as a whole."""
        offset = -1 if name.endswith(".gguf") else self.text(name).find(needle)
        return Location(name, self._line(name, offset) if offset >= 0 else None)

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        """The files that their loader cannot read, with one cause for each."""
        return tuple(filter(None, map(self.problem, self.names)))

    def problem(self, name: str) -> Problem | None:
        """Why this file cannot be read. A missing file has no problem."""
        if name not in self:
            return None
        raw = self.bytes(name)
        if problem := self._unreadable.get(name) or stand_in_problem(name, raw):
            return problem
        if not raw or raw.isspace():
            needs_content = (
                name.endswith((".json", ".gguf", "vocab.txt")) or is_template(name) or models.is_model_name(name)
            )
            return Problem("empty", name, None, "it is empty") if needs_content else None
        parsed: object = None
        if name.endswith(".json"):
            parsed = self._json(name)
        elif name.endswith(".gguf"):
            parsed = (fault := self._gguf(name).fault) and Problem("broken-file", name, None, fault)
        elif name.endswith(".py"):
            parsed = self._python(name)
        elif is_template(name) or name.endswith(("vocab.txt", "merges.txt")):
            parsed = self._text_problem(name, raw)
        elif models.is_model_name(name):
            parsed = self._ranks(name) or self._unknown_model(name)
        return parsed if isinstance(parsed, Problem) else None

    def _read(self, name: str) -> builtins.bytes:
        try:
            return (self.folder / name).read_bytes() if name in self else b""
        except OSError as error:
            self._unreadable[name] = Problem("broken-file", name, None, f"it cannot be read: {error.strerror}")
            return b""

    def _text_problem(self, name: str, raw: builtins.bytes) -> Problem | None:
        problem = encoding_problem(name, raw) or conflict_problem(name, raw) or padding_problem(name, raw)
        if problem or is_template(name):
            return problem
        may_be_cut = name == "merges.txt" and not raw.endswith(b"\n")
        return lines_problem(name, raw) or (merges_problem(name, raw, self.json("vocab.json")) if may_be_cut else None)

    def _parse_ranks(self, name: str) -> dict[str, int] | Problem:
        try:
            return models.read_ranks(self.bytes(name)) if models.starts_as_ranks(self.bytes(name)) else {}
        except models.BrokenRanks as error:
            return Problem("broken-file", name, error.line, str(error))

    def _only_table(self, name: str, key: str | int) -> int | None:
        """Where the one object or list under this key starts. It spares a walk over a whole vocabulary."""
        if not (isinstance(key, str) and key.isascii() and key.isidentifier()):
            return None
        found = [*islice(re.finditer(rf'"{key}"\s*:\s*[\[{{]', self.text(name)), 2)]
        return found[0].start() if len(found) == 1 else None

    def _line(self, name: str, offset: int) -> int:
        return self.text(name).count("\n", 0, offset) + 1

    def _descend(self, name: str, keys: Sequence[str | int]) -> tuple[int, Any]:
        value: Any = self.gguf(name) if name.endswith(".gguf") else self.json(name)
        for depth, key in enumerate(keys):
            in_object = isinstance(value, dict) and key in value
            if not (in_object or (isinstance(value, list) and isinstance(key, int) and 0 <= key < len(value))):
                return depth, None
            value = value[key]
        return len(keys), value

    def _unknown_model(self, name: str) -> Problem | None:
        # A repository's own class may read a format of its own from a file of any name.
        raw = self.bytes(name)
        may_be_own = self.get("tokenizer_config.json", "auto_map") and not raw.startswith(b"\n")
        is_usual = name in models.USUAL_NAMES and not may_be_own
        if not (is_usual or models.starts_as_pieces(raw)) or self.pieces(name):
            return None
        if raw.startswith(b"\r\n"):
            return Problem("broken-file", name, None, "it is binary, and its LF bytes were converted to CRLF")
        return Problem("broken-file", name, None, "it is neither a whole SentencePiece model nor tiktoken ranks")
