"""Calls the classes that read documents, which take words with their places on a page and refuse bare text."""

import contextlib
import inspect
from typing import Any

from .backend import as_ids
from .pretrained import Pretrained
from .transformers_internals import decodes_itself

PLACES: dict[str, Any] = {"boxes": [0, 0, 0, 0], "xpaths": "/html/body"}
"""The keyword that gives each word its place, and a place that any word may have."""
NOT_TEXT = ("table", "notes", "raw_speech")
"""First parameters of `__call__` for which no text can stand in."""


class AnyPretrained(Pretrained):
    """Where the class wants words with places, a text is one word. Any other class is called as it is."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._parameters = _parameters(self.tokenizer)
        key = next((key for key in PLACES if key in self._parameters), None)
        self._place_key = key if key and _refuses_text(self.tokenizer) else None

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        needs = self._place_key or next((name for name in self._parameters[:1] if name in NOT_TEXT), None)
        if needs:
            description["settings"][f"takes_{needs}"] = True
        if decodes_itself(self.tokenizer):
            description["settings"]["decodes_itself"] = True
        return description

    def encode(self, text: str, **keywords: Any) -> list[int]:
        if not (key := self._place_key):
            return super().encode(text, **keywords)
        return as_ids(self.tokenizer.encode([text], **{key: [PLACES[key]]}, **keywords))

    def call(self, text: str, **keywords: Any) -> list[int]:
        if not (key := self._place_key):
            return super().call(text, **keywords)
        return as_ids(self.tokenizer([text], **{key: [PLACES[key]]}, **keywords)["input_ids"])

    def batch(self, texts: list[str], **keywords: Any) -> list[list[int]]:
        if not (key := self._place_key):
            return super().batch(texts, **keywords)
        pages: list[Any] = [[text] for text in texts]
        return super().batch(pages, **{key: [[PLACES[key]] for _ in texts]}, **keywords)


def _parameters(tokenizer: Any) -> list[str]:
    with contextlib.suppress(Exception):  # A class of the repository's own may have no readable signature.
        return list(inspect.signature(tokenizer.__call__).parameters)
    return []


def _refuses_text(tokenizer: Any) -> bool:
    try:
        tokenizer("a")
    except Exception:
        return True
    return False
