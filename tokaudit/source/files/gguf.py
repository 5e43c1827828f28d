"""What a GGUF file's metadata declares, in the terms of the other formats. Any value may have any type."""

from collections.abc import Iterator, Mapping
from typing import Any

from tokaudit.source.files.vocabulary import Token

TOKENS = "tokenizer.ggml.tokens"
TEMPLATE = "tokenizer.chat_template"
_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4
# The misspelling is the format's.
_ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "sep": "seperator", "pad": "padding", "mask": "mask"}


def vocabulary(metadata: Mapping[str, Any]) -> dict[str, int]:
    return {text: id for id, text in enumerate(_tokens(metadata))}


def added(metadata: Mapping[str, Any]) -> Iterator[Token]:
    """The tokens that llama.cpp looks for in a text before it splits that."""
    kinds = metadata.get("tokenizer.ggml.token_type")
    for id, (text, kind) in enumerate(zip(_tokens(metadata), kinds if isinstance(kinds, list) else (), strict=False)):
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED):
            yield Token(id, text, added=True, special=kind != _USER_DEFINED)


def special(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Role -> text, for each id that names a token."""
    tokens = _tokens(metadata)
    ids = {f"{role}_token": metadata.get(f"tokenizer.ggml.{word}_token_id") for role, word in _ROLES.items()}
    return {role: tokens[id] for role, id in ids.items() if type(id) is int and 0 <= id < len(tokens)}


def template_keys(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Each chat template's key -> its name."""
    keys = (key for key in sorted(metadata) if f"{key}.".startswith(f"{TEMPLATE}."))
    return {key: key[len(TEMPLATE) + 1 :] or "default" for key in keys if isinstance(metadata[key], str)}


def _tokens(metadata: Mapping[str, Any]) -> list[str]:
    tokens = metadata.get(TOKENS)  # An array's entries all have one type.
    return tokens if isinstance(tokens, list) and tokens and isinstance(tokens[0], str) else []
