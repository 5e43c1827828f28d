"""Ways to write a control token that a filter on its spelling misses."""

import unicodedata
from collections.abc import Callable, Iterator

from tokaudit import Tokenizer

Spell = Callable[[str], str]

_MOST_STEPS, _MOST_LITERALS = 64, 16
_FULL_WIDTH = {point: point + 0xFEE0 for point in range(0x21, 0x7F)}
_INSERTED = {
    "a zero-width space": "\u200b",
    "a soft hyphen": "\u00ad",
    "a byte order mark": "\ufeff",
    "a control character": "\x01",
    "a combining accent": "\u0301",
    "a space": " ",
}


def _inserting(extra: str) -> Spell:
    return lambda text: text[: len(text) // 2] + extra + text[len(text) // 2 :]


def nested(text: str) -> str:
    """A marker inside itself. A template that deletes the inner one joins the halves of the outer one."""
    return _inserting(text)(text)


def disguises(tokenizer: Tokenizer) -> dict[str, Spell]:
    """Name -> disguise. The normalizer's own rules add to them."""
    found: dict[str, Spell] = {
        "full-width characters": lambda text: text.translate(_FULL_WIDTH),
        "one full-width character": lambda text: text[0].translate(_FULL_WIDTH) + text[1:],
        "plain characters": lambda text: unicodedata.normalize("NFKC", text),
        "another case": str.swapcase,
        **{name: _inserting(extra) for name, extra in _INSERTED.items()},
    }
    for old, new in _replacements(tokenizer):
        found[f"{old!r}, which the normalizer replaces"] = _undoing(old, new)
    return found


def _undoing(old: str, new: str) -> Spell:
    return (lambda text: text.replace(new, old, 1)) if new else _inserting(old)


def _replacements(tokenizer: Tokenizer) -> Iterator[tuple[str, str]]:
    for step in tokenizer.steps("normalizer")[:_MOST_STEPS]:
        pattern, new = step.get("pattern"), step.get("content")
        if not isinstance(pattern, dict) or not isinstance(new, str):
            continue
        if isinstance(old := pattern.get("String"), str):
            yield old, new
        elif isinstance(regex := pattern.get("Regex"), str):  # It may never finish, so only its literals are tried.
            yield from ((old, new) for old in sorted({*regex} - {*r"\[](){}|+*?^$"})[:_MOST_LITERALS])
