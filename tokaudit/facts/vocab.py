"""The vocabulary: what each id stands for, and which tokens have a role."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.markers import RESERVED_NAME, looks_like_marker
from tokaudit.facts.pieces import piece_text
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE
from tokaudit.source.files.vocabulary import Token

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit


class Vocab:
    """Read from the loaded tokenizer where there is one, else from the files."""

    def __init__(self, audit: Audit) -> None:
        self._audit, self._tokenizer = audit, audit.loaded

    @cached_property
    def alphabet(self) -> Alphabet:
        return Alphabet(self._audit)

    @cached_property
    def _written_roles(self) -> dict[str, str]:
        tables = reversed(self._audit.declared.special.values())
        return {role: text for table in tables for role, text in table.items() if text}

    @cached_property
    def roles(self) -> dict[str, Token]:
        if self._tokenizer:
            return {role: token for role, token in self._tokenizer.roles.items() if token.text}
        known = self._audit.vocabulary
        return {role: Token(known[text], text) for role, text in self._written_roles.items() if text in known}

    @cached_property
    def are_known(self) -> bool:
        """A class may renumber a SentencePiece model or add to tiktoken's ranks, which only loading it shows."""
        audit, declared = self._audit, self._audit.declared
        if self._tokenizer or not declared.base:
            return bool(self._tokenizer)
        if declared.base_file not in (declared.sentencepiece_file, declared.ranks_file):
            return True
        if "vocab.json" in audit.files or any(declared.base.get(t.text, t.id) != t.id for t in audit.added):
            return False
        return bool(self._written_roles) and self._written_roles.keys() == self.roles.keys()

    @cached_property
    def _pieces(self) -> dict[int, str]:
        return self._tokenizer.pieces if self._tokenizer else {id: t for t, id in self._audit.vocabulary.items()}

    @cached_property
    def _markers(self) -> set[int]:
        return {token.id for token in (*self._audit.added, *self._audit.controls, *self.roles.values())}

    def piece(self, id: int) -> str | None:
        """An id's token, as the vocabulary spells it."""
        return self._pieces.get(id)

    def text_of(self, id: int) -> str | None:
        """The text that an id stands for. None if it has no token, or starts or ends inside a character."""
        return None if (piece := self.piece(id)) is None else piece_text(piece, self.alphabet.is_byte_level)

    @cached_property
    def reserved(self) -> frozenset[int]:
        """The ids whose names say that they are kept for later use."""
        vocabulary = self._audit.vocabulary
        return frozenset(vocabulary[text] for text in filter(RESERVED_NAME.fullmatch, vocabulary))

    def has_no_row(self, id: int) -> bool:
        """Whether an id is known to lie past the embedding table. No advice and no edit may give such an id."""
        return bool((rows := self._audit.rows) and id >= rows.count)

    def is_made_up(self, text: str) -> bool:
        """Whether no file lists this token, though the files are of a kind that lists them all."""
        declared = self._audit.declared
        if not declared.base or text in declared.base:
            return False
        has_model = bool(declared.sentencepiece_file or declared.ranks_file or self._audit.code.reference)
        is_complete = declared.base_file == TOKENIZER_FILE or TOKENIZER_CONFIG in declared.added or not has_model
        return is_complete and not any(token.text == text for table in declared.added.values() for token in table)

    def is_marker(self, id: int) -> bool:
        """Whether the id is something else than a piece of ordinary text."""
        text = self.piece(id) or ""
        return looks_like_marker(text) or (id in self._markers and bool(text.strip()))

    def agreed_id(self, text: object) -> int | None:
        """A token's id, if the tokenizer and every table that lists it give the same. An edit writes no other."""
        if not self.are_known or not isinstance(text, str) or (id := self._audit.vocabulary.get(text)) is None:
            return None
        if self.has_no_row(id):
            return None
        declared = self._audit.declared
        claims = {token.id for table in declared.added.values() for token in table if token.text == text}
        # A class may renumber a SentencePiece model.
        tables = (table for file, table in declared.vocabularies.items() if file != declared.sentencepiece_file)
        return id if claims | {table[text] for table in tables if text in table} <= {id} else None

    def describe(self, id: int) -> str:
        if (text := self.piece(id)) is None:
            return f"{id} (no token)"
        if self.is_marker(id):
            return f"{id} ({text})"
        return f"{id} (the text {self._tokenizer.spelling(id) if self._tokenizer else text!r})"
