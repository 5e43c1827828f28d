"""Advice for a target that is one file in a native format, with no `tokenizer.json` or config to edit."""

from tokaudit import Audit, Location

_FIXES = {
    "llama.cpp": "Check tokenizer.ggml.model, tokenizer.ggml.pre and the token types in {}, and convert it again.",
    "sentencepiece": "Check the normalization rule and the byte fallback that {} was trained with, or restore it.",
    "mistral-common": "Restore {} from the original: its vocabulary and its rules for cutting text do not fit.",
    "tiktoken": "Check the split pattern and the special tokens that go with {}.",
}


def sole_remedy(audit: Audit) -> tuple[str, Location] | None:
    """A fix and its place, where text is cut or changed wrongly. None for a target that has a pipeline to edit."""
    if audit.library not in _FIXES or not (file := audit.declared.base_file or audit.declared.mistral_file):
        return None
    return _FIXES[audit.library].format(file), Location(file)
