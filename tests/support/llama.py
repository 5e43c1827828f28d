"""For tests that run llama.cpp: they skip without the `gguf` extra, except in CI, where they fail."""

import importlib.util
import os

import pytest

ABSENT = not all(map(importlib.util.find_spec, ("xllamacpp", "gguf")))
if ABSENT and not os.environ.get("CI"):
    pytest.skip('These tests need: pip install "tokaudit[gguf]"', allow_module_level=True)

from support import gguf_files  # noqa: E402

PREFIX = "tokenizer.ggml."


def converted(path, base=gguf_files.byte_level, *, template=..., architecture="llama", **changes):
    """A sound conversion with these keys changed. A function is given the sound value, and None drops the key."""
    metadata = base()
    for key, change in changes.items():
        metadata[PREFIX + key] = change(metadata[PREFIX + key]) if callable(change) else change
    if template is not ...:
        metadata["tokenizer.chat_template"] = template
    return gguf_files.write(path / "converted" / "model.gguf", metadata, architecture=architecture)


def token_id(text, base=gguf_files.byte_level):
    return base()[PREFIX + "tokens"].index(text)


def replaced(index, value):
    return lambda values: [value if at == index % len(values) else old for at, old in enumerate(values)]
