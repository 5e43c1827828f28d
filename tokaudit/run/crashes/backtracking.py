"""Recognizes a regex engine that gave up, and finds the regex in the tokenizer's files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokaudit.core.finding import Location
from tokaudit.facts.audit import Audit
from tokaudit.programs.failure import Failure
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.programs.worker.wire import REGEX_LIMIT

_REPEATED_GROUP = re.compile(r"(?<!\\)\)[+*{]")
_PARTS = ("normalizers", "pretokenizers", "decoders")


@dataclass(frozen=True)
class Regex:
    step: str
    """Such as `pre_tokenizer`."""
    pattern: str
    at: Location


def gave_up(failure: Failure) -> bool:
    return bool(REGEX_LIMIT.search(failure.words))


def suspects(audit: Audit, tokenizer: Tokenizer, decoding: bool) -> list[Regex]:
    """The regexes in use. Exponential time takes a repeated group, so where some have one, only those."""
    found = []
    for step in ("decoder",) if decoding else ("pre_tokenizer", "normalizer"):
        in_file = dict(_patterns(audit.files.get("tokenizer.json", step), (step,)))
        for pattern, _ in _patterns(tokenizer.pipeline.get(step), ()):
            if pattern in in_file:
                found.append(Regex(step, pattern, audit.files.locate("tokenizer.json", *in_file[pattern])))
    return [regex for regex in found if _REPEATED_GROUP.search(regex.pattern)] or found


def _patterns(step: Any, keys: tuple[str | int, ...]) -> Iterator[tuple[str, tuple[str | int, ...]]]:
    if not isinstance(step, dict):
        return
    if isinstance(pattern := step.get("pattern"), dict) and isinstance(pattern.get("Regex"), str):
        yield pattern["Regex"], (*keys, "pattern", "Regex")
    for name in _PARTS:
        for index, part in enumerate(step[name] if isinstance(step.get(name), list) else ()):
            yield from _patterns(part, (*keys, name, index))
