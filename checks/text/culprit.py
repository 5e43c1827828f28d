"""What to blame, and what to do, where a text does not come back from encoding and decoding."""

from typing import NamedTuple

from tokaudit import Audit, Location, Tokenizer

from .alphabet import FILE, Alphabet, raw_bytes


class Culprit(NamedTuple):
    name: str
    """A class, a step of the pipeline or a setting."""
    fix: str
    at: Location | None


def loader_culprit(audit: Audit, alphabet: Alphabet, text: str, class_should: str) -> Culprit | None:
    """The library or the class, where no step of tokenizer.json is at fault. `class_should` ends "Make CLASS ..."."""
    name = audit.tokenizer.class_name
    if remedy := audit.library_remedy:
        return Culprit(name, *remedy)
    if audit.tokenizer.is_repository_code:
        return Culprit(name, f"Make {name} {class_should}.", audit.code.location)
    if (reference := audit.reference) and reference.roundtrip([text], may_fail=True) == [text]:
        fix = f"{FILE} keeps this text and {name} does not: set `tokenizer_class` to `PreTrainedTokenizerFast`."
        return Culprit(name, fix, audit.class_setting or alphabet.locate())
    return None


def byte_fallback_off(alphabet: Alphabet) -> Culprit:
    fix = "Set `byte_fallback` to true: the vocabulary has the byte tokens."
    return Culprit("byte_fallback", fix, alphabet.locate("model", "byte_fallback"))


def step_culprit(alphabet: Alphabet, fix: str, *keys: str) -> Culprit:
    """The part of tokenizer.json at `keys`."""
    return Culprit(keys[-1], fix, alphabet.locate(*keys))


def encoded_bytes(tokenizer: Tokenizer, text: str) -> bytes:
    """What the ids of a text spell without the decoder. If that is the text, the decoder is at fault."""
    ids = tokenizer.path.bare(text)
    return b"".join(raw_bytes(tokenizer, id) for id in ids) if isinstance(ids, list) else b""
