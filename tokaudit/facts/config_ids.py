"""The token ids that the model's configs hold, and the tokens that the tokenizer gives each role."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokaudit.core.finding import Location, Use
from tokaudit.facts.audit import Audit
from tokaudit.source.files.vocabulary import Token

CONFIG, GENERATION, TOKENIZER_CONFIG = "config.json", "generation_config.json", "tokenizer_config.json"

_ID_KEY = re.compile(r"(\w+?)_token_(?:id|index)")
_TEXT_MODEL = re.compile(r"text|llm|lang|thinker|generator|^lm_|^decoder(?:_config)?$")
_DEEPEST = 4


@dataclass(frozen=True)
class Setting:
    """One key, such as `eos_token_id`, with its id or list of ids."""

    file: str
    keys: tuple[str, ...]
    role: str
    ids: tuple[int, ...]

    def at(self, audit: Audit) -> Location:
        return audit.files.locate(self.file, *self.keys)

    def __str__(self) -> str:
        return f"{'.'.join(self.keys)} in {self.file}"


def settings(audit: Audit) -> list[Setting]:
    """Every id that is meant for this tokenizer, outermost first. Image and sound codecs have ids of their own."""
    files = audit.files
    size = files.get(CONFIG, "decoder", "vocab_size")
    writes_codes = type(size) is int and size < len(audit.vocabulary) / 2
    names = [CONFIG, TOKENIZER_CONFIG] if writes_codes else [GENERATION, CONFIG, TOKENIZER_CONFIG]
    found = [each for name in names for each in _walk(name, (), files.json(name))]
    if CONFIG in audit.inherited and GENERATION not in audit.inherited:  # An adapter overrules its base.
        own = {each.role for each in found if each.file == GENERATION}
        found = [each for each in found if each.file != CONFIG or each.role not in own]
    return [each for each in found if not writes_codes or each.keys[0].startswith("text")]


def _walk(file: str, keys: tuple[str, ...], table: dict[str, Any]) -> Iterator[Setting]:
    # CLIP's text model takes this eos id to mean "the highest id", and its first configs' other ids are as unused.
    unused = table.get("model_type") == "clip_text_model" and table.get("eos_token_id") == 2
    for key, value in () if unused else table.items():
        ids = value if isinstance(value, list) else [value]
        if (match := _ID_KEY.fullmatch(key)) and ids and all(type(id) is int for id in ids):
            yield Setting(file, (*keys, key), match[1], tuple(ids))
    for key, value in table.items():
        if isinstance(value, dict) and _TEXT_MODEL.search(key) and len(keys) < _DEEPEST:
            yield from _walk(file, (*keys, key), value)


def overriding(audit: Audit, setting: Setting, value: object) -> str | None:
    """The fix for a setting that the target inherits, since the base's file is not its publisher's to change."""
    if setting.file not in audit.inherited:
        return None
    if "adapter_config.json" not in audit.files:
        owner = "generation_config" if setting.file == GENERATION else "config"
        return f"Set model.{owner}.{'.'.join(setting.keys)} to {value}, and audit the saved model."
    if Use.GENERATE not in audit.uses:
        return f"Set model.config.{'.'.join(setting.keys)} to {value} wherever the adapter is loaded."
    entry = f'"{setting.keys[-1]}": {value}'
    if GENERATION in audit.files and GENERATION not in audit.inherited:
        step = f"Put {entry} in the adapter's {GENERATION}."
    else:
        step = f"Add a {GENERATION} to the adapter's folder, with the base's settings and {entry}."
    return f"{step} A loader may still take the base's, so also load it into model.generation_config before use."


def is_made_up(audit: Audit, text: str) -> bool:
    """Whether no file lists this token, though the files are of a kind that lists them all."""
    declared = audit.declared
    if not declared.base or text in declared.base:
        return False
    has_model = bool(declared.sentencepiece_file or declared.ranks_file or audit.code.reference)
    is_complete = declared.base_file == "tokenizer.json" or TOKENIZER_CONFIG in declared.added or not has_model
    return is_complete and not any(token.text == text for table in declared.added.values() for token in table)


def has_no_row(audit: Audit, id: int) -> bool:
    """Whether an id is known to lie past the embedding table. No advice and no edit may give such an id."""
    return bool((rows := audit.rows) and id >= rows.count)


class Names:
    """What ids stand for: by the loaded tokenizer, else by the files."""

    def __init__(self, audit: Audit) -> None:
        self._audit, self._tokenizer = audit, audit.loaded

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

    def text(self, id: int) -> str | None:
        return self._pieces.get(id)

    def is_marker(self, id: int) -> bool:
        """Whether the id is something else than a piece of ordinary text."""
        text = self.text(id) or ""
        shaped = re.fullmatch(r"<(?!0x).*\w.*>|\[\w+\]|__\w+__", text)
        return bool(shaped) or (id in self._markers and bool(text.strip()))

    def agreed_id(self, text: object) -> int | None:
        """A token's id, if the tokenizer and every table that lists it give the same. An edit writes no other."""
        if not self.are_known or not isinstance(text, str) or (id := self._audit.vocabulary.get(text)) is None:
            return None
        if has_no_row(self._audit, id):
            return None
        declared = self._audit.declared
        claims = {token.id for table in declared.added.values() for token in table if token.text == text}
        # A class may renumber a SentencePiece model.
        tables = (table for file, table in declared.vocabularies.items() if file != declared.sentencepiece_file)
        return id if claims | {table[text] for table in tables if text in table} <= {id} else None

    def describe(self, id: int) -> str:
        if (text := self.text(id)) is None:
            return f"{id} (no token)"
        return f"{id} ({text})" if self.is_marker(id) else f"{id} (the text {self._plain(id, text)!r})"

    def _plain(self, id: int, text: str) -> str:
        return self._tokenizer.spelling(id) if self._tokenizer else text
