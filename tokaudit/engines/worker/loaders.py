"""Picks the backend that a load request names."""

from collections.abc import Callable
from typing import Any

from .backend import Backend
from .native import SentencePieceFile, TiktokenFile, TokenizersFile
from .pretrained import Pretrained

BACKENDS: dict[str, Callable[..., Backend]] = {
    "transformers": Pretrained,
    "tokenizers": TokenizersFile,
    "sentencepiece": SentencePieceFile,
    "tiktoken": TiktokenFile,
}


def load(spec: dict[str, Any]) -> Backend:
    return BACKENDS[spec["library"]](**spec["arguments"])
