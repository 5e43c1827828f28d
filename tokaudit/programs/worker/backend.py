"""What the parent can ask of a loaded tokenizer. Each operation takes one input and returns plain data."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from . import inputs
from .serving import Serving


class Unusable(Exception):
    """This machine cannot run the library, which is no fault of the file. The message says what to install."""


def as_ids(values: Iterable[Any]) -> list[int]:
    return list(map(operator.index, values))


class Backend(Serving, ABC):
    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The fields of the parent's `Description`."""

    @abstractmethod
    def token_ids(self) -> dict[str, int]: ...

    @abstractmethod
    def call(self, text: str, **keywords: Any) -> list[int]:
        """The library's usual way from text to ids."""

    @abstractmethod
    def decode(self, ids: list[int], **keywords: Any) -> str: ...

    def vocabulary(self, _: None) -> dict[str, int]:
        """In the order of the ids: `tokenizers` gives another order in each process."""
        table = self.token_ids()
        plain = set(map(type, table)) == {str} and set(map(type, table.values())) == {int}
        if plain and len(by_id := dict(zip(table.values(), table, strict=True))) == len(table):
            return {by_id[id]: id for id in sorted(by_id)}  # Sorting bare numbers is several times as fast.
        pairs = sorted((operator.index(id), _spelled(token)) for token, id in table.items())
        return {token: id for id, token in pairs}

    def columns(self, _: None) -> tuple[list[str], list[int]]:
        """The vocabulary as two lists, which JSON writes and reads in under half the time of one object."""
        table = self.vocabulary(None)
        return list(table), list(table.values())

    def bare(self, text: str) -> list[int]:
        return self.call(text, add_special_tokens=False)

    def roundtrip(self, text: str, **keywords: Any) -> str:
        return self.decode(self.bare(text), **keywords)

    def roundtrip_with_ids(self, text: str) -> tuple[list[int], str]:
        return (ids := self.bare(text)), self.decode(ids)

    def spans(self, given: str | list[str]) -> list[list[int]]:
        """For a backend whose `tokenizer` is one of the tokenizers library. A list is text split into words."""
        encoding = self.tokenizer.encode(given, is_pretokenized=isinstance(given, list))
        return inputs.spans(encoding, encoding.offsets)


def _spelled(token: object) -> str:
    return byte_spelling(token) if isinstance(token, bytes) else str(token)


_HIDDEN_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTE_GLYPHS = {byte: 0x100 + index for index, byte in enumerate(_HIDDEN_BYTES)}


def byte_spelling(raw: bytes) -> str:
    """These bytes in the alphabet that byte-level vocabularies use."""
    return raw.decode("latin-1").translate(_BYTE_GLYPHS)
