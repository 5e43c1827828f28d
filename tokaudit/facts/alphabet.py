"""How a vocabulary spells text, and which characters it cannot spell."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from tokaudit.core.finding import Location, Use
from tokaudit.facts.pieces import NEVER_IN_UTF8, byte_piece, unmarked
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE
from tokaudit.source.files.pipeline import pipeline_steps
from tokaudit.source.files.vocabulary import byte_spelling

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit

FLAG_TAGS = range(0xE0061, 0xE007B)
"""They spell the flags of regions, and are among the few assigned characters that start with the byte F3."""


class Alphabet:
    """Read from the loaded tokenizer where there is one, else from the files."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self.vocabulary = audit.vocabulary
        self.pipeline = tokenizer.pipeline if (tokenizer := audit.loaded) else audit.files.json(TOKENIZER_FILE)
        model = self.pipeline.get("model")
        self.model: dict[str, Any] = model if isinstance(model, dict) else {}

    def steps(self, stage: str) -> list[dict[str, Any]]:
        """The steps of a stage such as `normalizer`, with sequences unpacked."""
        return pipeline_steps(self.pipeline.get(stage))

    def has_step(self, stage: str, *types: str) -> bool:
        return any(step.get("type") in types for step in self.steps(stage))

    def patterns(self, *stages: str) -> list[str]:
        """The plain strings that the steps of these stages look for."""
        patterns = (step.get("pattern") for stage in stages for step in self.steps(stage))
        return [text for each in patterns if isinstance(each, dict) and isinstance(text := each.get("String"), str)]

    def locate(self, *keys: str) -> Location | None:
        """A place in tokenizer.json, else the file that holds the vocabulary."""
        if TOKENIZER_FILE in self._audit.files:
            return self._audit.files.locate(TOKENIZER_FILE, *keys)
        return Location(file) if (file := self._audit.declared.base_file) else None

    @cached_property
    def is_byte_level(self) -> bool:
        if self.has_step("pre_tokenizer", "ByteLevel"):
            return True
        # A multilingual vocabulary has the letter Ġ too, but starts few pieces with it.
        return sum(piece.startswith("Ġ") for piece in islice(self.vocabulary, 5000)) > 20

    @cached_property
    def has_bytes(self) -> bool:
        """Whether the vocabulary is meant to spell any text."""
        return self.is_byte_level or sum(byte_piece(byte) in self.vocabulary for byte in range(256)) >= 64

    @cached_property
    def is_ctc(self) -> bool:
        """Whether this labels speech frames, so that decoding merges repeats."""
        tokenizer = self._audit.loaded
        names = (tokenizer and tokenizer.class_name, self._audit.files.get(TOKENIZER_CONFIG, "tokenizer_class"))
        return self.has_step("decoder", "CTC") or "CTC" in str(names)

    @cached_property
    def is_label_set(self) -> bool:
        """Whether this is a speech model's closed set of letters or phonemes, which is not meant to spell all text."""
        return not self.has_bytes and (self.is_ctc or Use.SPEAK in self._audit.uses)

    @cached_property
    def is_imposed(self) -> bool:
        """Whether the class reads the vocabulary of tokenizer.json as that of another family."""
        written = self._audit.files.json(TOKENIZER_FILE)
        if not self.pipeline or not (kind := self._audit.files.get(TOKENIZER_FILE, "model", "type")):
            return False
        steps = [step for stage in ("normalizer", "pre_tokenizer") for step in pipeline_steps(written.get(stage))]
        runs_on_bytes = self.has_step("pre_tokenizer", "ByteLevel") or self.has_step("normalizer", "ByteLevel")
        return kind != self.model.get("type") or runs_on_bytes != any(s.get("type") == "ByteLevel" for s in steps)

    @cached_property
    def marks_gaps(self) -> bool:
        """Whether the ids can tell where words end. Single characters without a space among them cannot."""
        pieces = self.vocabulary.keys() - {token.text for token in self._audit.added}
        has_words = any(len(piece) > 1 and piece[0] not in "<[" for piece in pieces)
        return has_words or " " in self.vocabulary or self.has_step("pre_tokenizer", "Metaspace", "ByteLevel")

    @cached_property
    def spells_spaces(self) -> bool:
        """Whether pieces hold the space before a word, as SentencePiece's do. Others may have ▁ as a mere symbol."""
        return sum(piece.startswith("▁") for piece in islice(self.vocabulary, 5000)) > 5

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset("".join(self.vocabulary))

    def holds(self, text: str) -> bool:
        """Whether learnt pieces have this text, so that training saw it. A few may hold anything by accident."""
        spelled = byte_spelling(text.encode()) if self.is_byte_level else text.replace(" ", "▁")
        enough = 1 if text.isspace() else 1 + len(self.vocabulary) // 5000
        return self.characters.issuperset(spelled) and self._learnt.count(spelled) >= enough

    @cached_property
    def _learnt(self) -> str:
        added = {token.text for token in self._audit.added}
        pieces = (piece for piece in self.vocabulary if len(piece) > 1 and piece not in added)
        return "\0".join(each for each in pieces if each[0] not in "<[" and (len(each) > 5 or len(unmarked(each)) > 1))

    @cached_property
    def missing_bytes(self) -> frozenset[int]:
        needed = range(256) if self.has_bytes else ()
        return frozenset(byte for byte in needed if byte_piece(byte, self.is_byte_level) not in self.vocabulary)

    def lacks_byte_of(self, character: str) -> bool:
        if self.missing_bytes.isdisjoint(character.encode(errors="ignore")):
            return False
        return self.is_byte_level or character.replace(" ", "▁") not in self.vocabulary

    def unspellable(self) -> Iterator[str]:
        """Characters that need a missing byte: some for each such byte that text can hold."""
        if self.missing_bytes.difference(NEVER_IN_UTF8):
            codes = chain(range(0x800), range(0x800, 0xD800, 61), FLAG_TAGS, range(0xE000, 0x110000, 1021))
            yield from filter(self.lacks_byte_of, map(chr, codes))

    @cached_property
    def missing_unk(self) -> tuple[str | None, Location] | None:
        """The name and place of an unknown token that is needed and absent. The name is None where none is set."""
        files, declared = self._audit.files, self._audit.declared
        if self.has_bytes or not declared.base:
            return None
        if declared.base_file == "vocab.txt" and not self._audit.code.reference:
            names = [roles["unk_token"] for roles in declared.special.values() if "unk_token" in roles]
            if not any(name in declared.base for name in names or ("[UNK]", "<unk>")):
                return (names or ["[UNK]"])[0], Location("vocab.txt")
        if declared.base_file != TOKENIZER_FILE:
            return None
        if isinstance(files.get(TOKENIZER_FILE, "model", "vocab"), list):
            id = files.get(TOKENIZER_FILE, "model", "unk_id")
            return (None, files.locate(TOKENIZER_FILE, "model", "unk_id")) if id is None else None
        name = files.get(TOKENIZER_FILE, "model", "unk_token")
        if isinstance(name, str) and name in declared.base:
            return None
        return name if isinstance(name, str) else None, files.locate(TOKENIZER_FILE, "model", "unk_token")


def skeleton(text: str) -> str:
    """What every family keeps: no case, accents, spacing or invisible characters."""
    parts = unicodedata.normalize("NFKD", text)
    return "".join(c for c in parts if unicodedata.category(c)[0] not in "CMZ" and c not in "▁\ufffd").casefold()
