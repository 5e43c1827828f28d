"""Texts that a tokenizer's regex is likely to match. It is only parsed here, since matching can take forever."""

import re
import warnings
from collections.abc import Iterable
from importlib import import_module
from itertools import islice, product
from typing import Any, NamedTuple

MOST, LONGEST = 16, 200
_PROPERTY = re.compile(r"\\[pP]\{\^?(\w+)\}|\[:(\w+):\]")
_CATEGORIES = {"DIGIT": "7", "SPACE": " ", "WORD": "a", "NOT_DIGIT": "a", "NOT_SPACE": "a", "NOT_WORD": " "}
_STAND_INS = {"l": r"\w", "a": r"\w", "n": r"\d", "d": r"\d"}


class Example(NamedTuple):
    text: str = ""
    """With what the regex asks for before and after the match."""
    match: str = ""
    spelled: str = ""
    """The characters that the regex names one by one, and not as a class."""


def examples(pattern: str) -> list[Example]:
    # Oniguruma's own syntax, in Python's.
    pattern = _PROPERTY.sub(lambda name: _STAND_INS.get((name[1] or name[2])[0].lower(), r"\s"), pattern)
    pattern = re.sub(r"\\x\{([0-9a-fA-F]{1,6})\}", lambda code: rf"\U{code[1]:0>8}", pattern)
    pattern = re.sub(r"\(\?<(?=\w)", "(?P<", pattern).replace(r"\z", r"\Z").replace(r"\K", "")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _sequence(import_module("re._parser").parse(pattern))
    except (re.error, OverflowError, RecursionError, ValueError):
        bare = re.sub(r"\(\?[a-z]*[:)]|\\[a-zA-Z]|[\\()\[\]^$*+?]", "", pattern)[:LONGEST]
        return [Example(bare, bare, bare)]


def _sequence(items: Iterable[tuple[Any, Any]]) -> list[Example]:
    found = [Example()]
    for operation, value in items:
        pairs = islice(product(found, _item(str(operation), value)), MOST)
        found = [Example(*((a + b)[:LONGEST] for a, b in zip(*pair, strict=True))) for pair in pairs]
    return found


def _item(operation: str, value: Any) -> list[Example]:
    match operation:
        case "LITERAL":
            return [Example(chr(value), chr(value), chr(value))]
        case "RANGE":
            return [Example(chr(end), chr(end)) for end in value]
        case "CATEGORY":
            return [Example(*[_CATEGORIES.get(str(value).removeprefix("CATEGORY_"), "a")] * 2)]
        case "IN" if str(value[0][0]) != "NEGATE":
            return [each for name, inner in value[:MOST] for each in _item(str(name), inner)]
        case "IN" | "ANY" | "NOT_LITERAL":
            return [Example(each, each) for each in ".a "]
        case "BRANCH":
            return [each for branch in value[1][:MOST] for each in _sequence(branch)]
        case "SUBPATTERN":
            return _sequence(value[3])
        case "ATOMIC_GROUP":
            return _sequence(value)
        case "ASSERT":
            return [Example(each.text) for each in _sequence(value[1])]
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            times = min(max(value[0], 1), LONGEST)
            repeated = [Example(*(part * times for part in each)) for each in _sequence(value[2])]
            return repeated if value[0] else [Example(), *repeated[:2]]
    return [Example()]
