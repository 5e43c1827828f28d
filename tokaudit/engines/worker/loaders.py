"""Picks the backend that a load request names."""

from collections.abc import Callable
from typing import Any

from .backend import Backend
from .llama import LlamaFile
from .mistral import MistralFile
from .native import SentencePieceFile, TiktokenFile, TokenizersFile
from .pretrained import Pretrained

BACKENDS: dict[str, Callable[..., Backend]] = {
    "transformers": Pretrained,
    "tokenizers": TokenizersFile,
    "sentencepiece": SentencePieceFile,
    "tiktoken": TiktokenFile,
    "mistral-common": MistralFile,
    "llama.cpp": LlamaFile,
}


def load(spec: dict[str, Any]) -> Backend:
    return BACKENDS[spec["library"]](**spec["arguments"])
