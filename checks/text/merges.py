"""What a list of BPE merges can and cannot build."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any

from tokaudit import Audit, Files, Location
from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.pieces import BYTE_PIECE
from tokaudit.source.files.names import TOKENIZER_FILE

LIST = "merges.txt"


@dataclass(frozen=True)
class Merges:
    file: str
    rules: list[str]
    """Each is two tokens with `gap` between them."""
    gap: str
    vocabulary: dict[str, int]
    options: dict[str, Any]

    @cached_property
    def broken(self) -> dict[int, str]:
        """The index of each merge that names no token -> the token."""
        known = self.vocabulary.keys()
        makes_tokens = len(known) - len(self._left) == len(self._made)
        if not self.rules or (makes_tokens and known >= {*self.gap.join(self.rules).split(self.gap)}):
            return {}
        named = ([*rule.split(self.gap), self._product(rule)] for rule in self.rules)
        absent = ([piece for piece in pieces if piece not in known] for pieces in named)
        return {index: pieces[0] for index, pieces in enumerate(absent) if pieces}

    @cached_property
    def unmade(self) -> list[str]:
        """The tokens of several characters that no merge makes, in the order of their ids."""
        prefix, suffix = self._option("continuing_subword_prefix"), self._option("end_of_word_suffix")
        left = self._left - {self._option("unk_token")}
        long = (piece for piece in left if len(piece.removeprefix(prefix).removesuffix(suffix)) > 1)
        return sorted((p for p in long if not BYTE_PIECE.fullmatch(p)), key=lambda p: (self.vocabulary[p], p))

    def locate(self, files: Files, index: int) -> Location:
        if self.file == TOKENIZER_FILE:
            return files.locate(TOKENIZER_FILE, "model", "merges", index)
        return Location(LIST, index + 1 + files.text(LIST).startswith("#version"))

    @cached_property
    def _made(self) -> set[str]:
        if self._option("continuing_subword_prefix"):
            return {*map(self._product, self.rules)}
        return {rule.replace(self.gap, "") for rule in self.rules}

    @cached_property
    def _left(self) -> set[str]:
        return {*filterfalse(self._made.__contains__, self.vocabulary)}

    def _product(self, rule: str) -> str:
        left, _, right = rule.partition(self.gap)
        return left + right.removeprefix(self._option("continuing_subword_prefix"))

    def _option(self, key: str) -> str:
        return value if isinstance(value := self.options.get(key), str) else ""


def merge_lists(audit: Audit, alphabet: Alphabet) -> Iterator[Merges]:
    """The merges of tokenizer.json, then those of merges.txt where they are others."""
    files, declared = audit.files, audit.declared
    rules = None
    if declared.base_file == TOKENIZER_FILE and isinstance(rows := files.get(TOKENIZER_FILE, "model", "merges"), list):
        rules, gap = _rules(rows)
        yield Merges(TOKENIZER_FILE, rules, gap, declared.base, files.get(TOKENIZER_FILE, "model"))
    # Other families keep counts and markers of their own in a file of this name.
    if LIST in files and "vocab.json" in files and alphabet.is_byte_level and not files.problem(LIST):
        lines = files.text(LIST).replace("\r\n", "\n").rstrip("\n").split("\n")
        lines = lines[lines[0].startswith("#version") or lines == [""] :]
        if lines != rules and (table := declared.vocabularies.get("vocab.json")):
            yield Merges(LIST, lines, " ", table, {"end_of_word_suffix": "</w>" if "a</w>" in table else ""})


def _rules(rows: list[Any]) -> tuple[list[str], str]:
    if {*map(type, rows)} <= {str}:
        return rows, " "
    gap = "\udfff"  # A token of a pair may hold any character, but no surrogate.
    try:
        return [gap.join(row) for row in rows], gap
    except TypeError:
        return [gap.join(map(str, row)) if isinstance(row, list) else str(row) for row in rows], gap
