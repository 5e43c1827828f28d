"""Probe texts and conversations, written for tokaudit.

Each corpus is a file of one JSON string a line. Every path encodes every text, so they are few and short.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from .han import han_characters

__all__ = ["NAMES", "conversations", "han_characters", "texts"]

NAMES = ("prose", "chinese", "code", "numbers", "whitespace", "emoji", "markers", "lookalikes")


@cache
def texts(*names: str) -> tuple[str, ...]:
    """The texts of the named corpora, or of all when none is named."""
    if unknown := [name for name in names if name not in NAMES]:
        raise ValueError(f"There is no corpus named {unknown[0]!r}. Choose from: {', '.join(NAMES)}.")
    return tuple(json.loads(line) for name in names or NAMES for line in _read(f"{name}.jsonl").splitlines())


def conversations() -> dict[str, dict[str, Any]]:
    """Name -> `messages` and perhaps `tools`, in transformers' chat format, simplest first.

    Each call returns a fresh copy, which the caller may change.
    """
    loaded: dict[str, dict[str, Any]] = json.loads(_read("conversations.json"))
    return loaded


def _read(name: str) -> bytes:
    return files(__name__).joinpath(name).read_bytes()
