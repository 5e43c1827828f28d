"""The rules in a tokenizer's files that turn one word into another."""

import base64
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tokaudit import Audit, Location, pipeline_steps
from tokaudit.facts.markers import BRACKETED_WORD

from .rewrite_charsmap import rules
from .rewrite_regex import Example, examples

_SPACES = str.maketrans("▁ĠĊ", "  \n")
_GGUF_MAP = "tokenizer.ggml.precompiled_charsmap"


@dataclass(frozen=True)
class Rule:
    stage: str
    """`normalizer` or `decoder`."""
    old: str
    new: str
    samples: tuple[str, ...]
    """Texts that it should apply to."""
    at: Location


def letters(text: str) -> str:
    """What is left of a text without case, accents, compatibility forms, spacing and punctuation."""
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(filter(str.isalnum, plain))


def spaced(piece: str) -> str:
    return piece.translate(_SPACES)


def rewrite_rules(audit: Audit) -> Iterator[Rule]:
    files = audit.files
    for stage in ("normalizer", "decoder"):
        for step in pipeline_steps(files.get("tokenizer.json", stage)):
            yield from _of_step(stage, step, files.locate("tokenizer.json", stage))
    for name in files.names:
        for stage, blob in _maps(audit, name):
            yield from _of_map(stage, blob, Location(name))


def _maps(audit: Audit, name: str) -> Iterator[tuple[str, bytes]]:
    if name.endswith(".gguf"):
        table = audit.files.get(name, _GGUF_MAP)
        if isinstance(table, list | bytes):
            yield "normalizer", bytes(each & 0xFF for each in table if isinstance(each, int))
    elif re.search(r"\.(?:model|spm)\b", name) and audit.files.pieces(name):
        from sentencepiece import sentencepiece_model_pb2

        model = sentencepiece_model_pb2.ModelProto.FromString(audit.files.bytes(name))
        yield "normalizer", model.normalizer_spec.precompiled_charsmap
        yield "decoder", model.denormalizer_spec.precompiled_charsmap


def _of_step(stage: str, step: dict[str, Any], at: Location) -> Iterator[Rule]:
    pattern, new = step.get("pattern"), step.get("content")
    if isinstance(packed := step.get("precompiled_charsmap"), str):
        with suppress(ValueError):  # `load` reports a map that is not base64.
            yield from _of_map(stage, base64.b64decode(packed), at)
    if isinstance(added := step.get("prepend"), str) and letters(BRACKETED_WORD.sub("", spaced(added))):
        yield Rule(stage, "", added, ("a",), at)
    if not isinstance(pattern, dict) or not isinstance(new, str):
        return
    if isinstance(old := pattern.get("String"), str):
        found = [Example(old, old, old)]
    elif isinstance(old := pattern.get("Regex"), str):
        found = examples(old)
    else:
        return
    # A class of characters that is only dropped narrows the alphabet, and picks out no word.
    changed = [each for each in found if _changes(each.match if letters(spaced(new)) else each.spelled, new)]
    if changed:
        yield Rule(stage, old, new, tuple(spaced(each.text) for each in changed), at)


def _of_map(stage: str, blob: bytes, at: Location) -> Iterator[Rule]:
    return (Rule(stage, old, new, (old,), at) for old, new in _rewrites_in(blob))


@lru_cache(maxsize=2)
def _rewrites_in(blob: bytes) -> list[tuple[str, str]]:
    not_nfkc = ((old, new) for old, new in rules(blob) if unicodedata.normalize("NFKC", old) != new)
    # A newer Unicode than this Python's has forms that cannot be judged.
    known = (rule for rule in not_nfkc if "Cn" not in map(unicodedata.category, "".join(rule)))
    return sorted(rule for rule in known if _changes(*rule))


def _changes(old: str, new: str) -> bool:
    if letters(old) == letters(new) or letters(spaced(old)) == letters(spaced(new)):
        return False
    before, after = (letters(BRACKETED_WORD.sub("", spaced(text))) for text in (old, new))
    if not before and not after:  # Such as the end-of-word mark `</w>`, or a line break that is spelled `<n>`.
        return bool(letters(spaced(old)) and letters(spaced(new)))
    # A letter's plainer spelling, such as "ø" as "o" or "œ" as "oe", is as harmless as stripping accents.
    return not (len(before) == 1 and not before.isascii() and len(after) <= 2)
