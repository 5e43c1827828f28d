"""How a vocabulary spells text, and which characters it cannot spell."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any

from tokaudit import Audit, Location, byte_spelling, pipeline_steps

FILE, CONFIG = "tokenizer.json", "tokenizer_config.json"
NEVER_IN_UTF8 = frozenset([0xC0, 0xC1, *range(0xF5, 0x100)])
BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")


class Alphabet:
    """Read from the loaded tokenizer where there is one, else from the files."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self.vocabulary = audit.vocabulary
        self.pipeline = tokenizer.pipeline if (tokenizer := audit.loaded) else audit.files.json(FILE)
        model = self.pipeline.get("model")
        self.model: dict[str, Any] = model if isinstance(model, dict) else {}

    def steps(self, stage: str) -> list[dict[str, Any]]:
        """The steps of a stage such as `normalizer`, with sequences unpacked."""
        return pipeline_steps(self.pipeline.get(stage))

    def has_step(self, stage: str, *types: str) -> bool:
        return any(step.get("type") in types for step in self.steps(stage))

    def locate(self, *keys: str) -> Location | None:
        """A place in tokenizer.json, else the file that holds the vocabulary."""
        if FILE in self._audit.files:
            return self._audit.files.locate(FILE, *keys)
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
        return self.is_byte_level or sum(f"<0x{byte:02X}>" in self.vocabulary for byte in range(256)) >= 64

    @cached_property
    def is_ctc(self) -> bool:
        """Whether this labels speech frames, so that decoding merges repeats."""
        tokenizer = self._audit.loaded
        names = (tokenizer and tokenizer.class_name, self._audit.files.get(CONFIG, "tokenizer_class"))
        return self.has_step("decoder", "CTC") or "CTC" in str(names)

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset("".join(self.vocabulary))

    @cached_property
    def missing_bytes(self) -> frozenset[int]:
        spell = (lambda byte: byte_spelling(bytes([byte]))) if self.is_byte_level else "<0x{:02X}>".format
        return frozenset(byte for byte in range(256) if self.has_bytes and spell(byte) not in self.vocabulary)

    def lacks_byte_of(self, character: str) -> bool:
        if self.missing_bytes.isdisjoint(character.encode(errors="ignore")):
            return False
        return self.is_byte_level or character.replace(" ", "▁") not in self.vocabulary

    def unspellable(self) -> Iterator[str]:
        """Characters that need a missing byte: some for each such byte that text can hold."""
        if self.missing_bytes - NEVER_IN_UTF8:
            codes = chain(range(0x800), range(0x800, 0xD800, 61), range(0xE000, 0x110000, 1021))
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
        if declared.base_file != FILE:
            return None
        if isinstance(files.get(FILE, "model", "vocab"), list):
            id = files.get(FILE, "model", "unk_id")
            return (None, files.locate(FILE, "model", "unk_id")) if id is None else None
        name = files.get(FILE, "model", "unk_token")
        if isinstance(name, str) and name in declared.base:
            return None
        return name if isinstance(name, str) else None, files.locate(FILE, "model", "unk_token")
