"""The causes that more than one built-in check can see. Checks meet here, and so need not know each other.

A cause whose file is not a parameter names the usual file, wherever this repository keeps that part.
"""

from collections.abc import Iterable

from tokaudit.core.finding import Cause
from tokaudit.source.files.names import DEFAULT_TEMPLATE, MODEL_CONFIG, TOKENIZER_CONFIG, TOKENIZER_FILE

BPE_DROPOUT = Cause(TOKENIZER_FILE, "model.dropout")
NO_UNKNOWN_TOKEN = Cause(TOKENIZER_FILE, "model.unk_token")
BROKEN_MERGES = Cause(TOKENIZER_FILE, "model.merges")
WRONG_WORD_PREFIX = Cause(TOKENIZER_FILE, "model.continuing_subword_prefix")
NEEDLESS_UNKNOWNS = Cause(TOKENIZER_FILE, "pre_tokenizer: unknown text")
ACCENTS_STRIPPED = Cause(TOKENIZER_FILE, "normalizer: strips accents")
ID_HOLES = Cause(TOKENIZER_FILE, "model.vocab: holes")
DECODING_LOSES_TEXT = Cause(TOKENIZER_FILE, "decoder: loses text")
ENCODE_AND_CALL_DIFFER = Cause(TOKENIZER_CONFIG, "auto_map: encode and call")


def damaged_file(file: str) -> Cause:
    return Cause(file, "contents")


def missing_bytes(file: str | None) -> Cause:
    return Cause(file or TOKENIZER_FILE, "byte tokens")


def merges_refused(file: str, absent_tokens: Iterable[str]) -> Cause:
    """A library refuses this file for the merges that name these tokens."""
    return Cause(file, "merges: refused", tuple(absent_tokens))


def lossy_step(step: str, *, in_decoding: bool) -> Cause:
    """A class, a step of the pipeline or a setting that loses text at large."""
    return Cause(TOKENIZER_FILE, f"{step}: loses text in {'decoding' if in_decoding else 'encoding'}")


def decoding_raises(exception: str) -> Cause:
    return Cause(TOKENIZER_FILE, "decoder: raises", (exception,))


def frame_lacks(ends: Iterable[str]) -> Cause:
    """No special token is added at these ends of a text: `first`, `last` or both."""
    return Cause(TOKENIZER_FILE, "post_processor", tuple(ends))


def encodes_otherwise(file: str | None) -> Cause:
    """The audited tokenizer cuts text otherwise than the program that reads this file, or than the declared class."""
    return Cause(file, "encoding") if file else Cause(TOKENIZER_CONFIG, "tokenizer_class")


def moved_ids(file: str | None, tokens: Iterable[str]) -> Cause:
    return Cause(file or TOKENIZER_CONFIG, "ids", tuple(tokens))


def made_up_tokens(tokens: Iterable[str]) -> Cause:
    """Special tokens that a config names and no vocabulary has."""
    return Cause(TOKENIZER_CONFIG, "special tokens", tuple(tokens))


def not_special(tokens: Iterable[str]) -> Cause:
    return Cause(TOKENIZER_FILE, "added_tokens: special", tuple(tokens))


def past_table(tokens: Iterable[str]) -> Cause:
    return Cause(MODEL_CONFIG, "vocab_size", tuple(tokens))


def wrong_placeholder(setting: str) -> Cause:
    return Cause(MODEL_CONFIG, setting)


def gguf_key(file: str, key: str, tokens: Iterable[str] = ()) -> Cause:
    return Cause(file, key, tuple(tokens))


def template_raises(exceptions: Iterable[str]) -> Cause:
    return Cause(DEFAULT_TEMPLATE, "raises", tuple(exceptions))


def template_reaches_internals(source: str) -> Cause:
    """Copies of a template are known by their text."""
    return Cause(DEFAULT_TEMPLATE, "internals", (source,))


def template_never_ends(source: str) -> Cause:
    return Cause(DEFAULT_TEMPLATE, "unbounded work", (source,))
