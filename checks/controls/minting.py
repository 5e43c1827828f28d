"""Finds the control ids that a user's text adds to a path's result, and the places and disguises for that text."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokaudit import Conversation, EncodePath, Failure, Token, Witness, show, shrink

Spell = Callable[[str], str]
Place = Callable[[str], str | Conversation]
Field = Callable[[str], Conversation]

HARMLESS = "a"
PACK = 128
MOST_SINGLES = 300


@dataclass(frozen=True)
class Probe:
    """A path, and the place in its input where a user's text goes."""

    path: EncodePath
    place: Place = str
    may_fail: bool = False

    @property
    def baseline(self) -> list[int] | Failure:
        """The ids around a harmless text: BOS, EOS and the template's own markers."""
        return self.path.encode([self.place(HARMLESS)], may_fail=self.may_fail)[0]

    def added(self, texts: Sequence[str]) -> list[set[int]]:
        """For each text, the ids that it gives more often than a harmless text does."""
        if isinstance(baseline := self.baseline, Failure):
            return [set() for _ in texts]
        usual = Counter(baseline)
        results = self.path.encode([self.place(text) for text in texts], may_fail=self.may_fail)
        return [set() if isinstance(ids, Failure) else set(Counter(ids) - usual) for ids in results]

    def minted(self, spellings: dict[Token, str], pack: int = PACK) -> dict[Token, str]:
        """Token -> a text that mints it. Many spellings share one input, between harmless words."""
        tokens = list(spellings)
        groups = [tokens[start : start + pack] for start in range(0, len(tokens), pack)]
        words = [[spellings[token] for token in group] for group in groups]
        texts = [each[0] if pack == 1 else " ".join([HARMLESS, *each, HARMLESS]) for each in words]
        rows = zip(groups, texts, self.added(texts), strict=True)
        return {token: text for group, text, ids in rows for token in group if token.id in ids}

    def exactly(self, tokens: Sequence[Token], deep: bool) -> dict[Token, str]:
        """Those that their own spelling mints. One refused token spoils a shared input, so the rest go again alone."""
        found = self.minted({token: token.text for token in tokens})
        rest = [token for token in tokens if token not in found][: None if deep else MOST_SINGLES]
        return found | self.minted({token: token.text for token in rest}, pack=1)

    def shortest(self, token: Token, text: str, spelling: str) -> str:
        def mints(texts: Sequence[str]) -> list[bool]:
            return [token.id in ids for ids in self.added(texts)]

        return spelling if mints([spelling])[0] else shrink(text, mints)

    def witness(self, token: Token, text: str, *others: EncodePath) -> Witness:
        return show(self.place(self.shortest(token, text, token.text)), self.path, *others)


def _user(content: Any = HARMLESS, **more: str) -> dict[str, Any]:
    return {"role": "user", "content": content, **more}


def _reply(**fields: Any) -> Conversation:
    return {"messages": [_user(), {"role": "assistant", "content": HARMLESS, **fields}]}


def _tool_use(name: str = "f", argument: str = HARMLESS, result: str = HARMLESS, id: str = "call7Qx2a") -> Conversation:
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": {"x": argument}}}
    answer = {"role": "tool", "tool_call_id": id, "name": name, "content": result}
    return {"messages": [*_reply(content="", tool_calls=[call])["messages"], answer]}


def _tool_offer(description: str) -> Conversation:
    parameters = {"type": "object", "properties": {"x": {"type": "string", "description": HARMLESS}}, "required": ["x"]}
    function = {"name": "f", "description": description, "parameters": parameters}
    return {"messages": [_user()], "tools": [{"type": "function", "function": function}]}


FIELDS: dict[str, Field] = {
    "content": lambda text: {"messages": [_user(text)]},
    "content parts": lambda text: {"messages": [_user([{"type": "text", "text": text}])]},
    "role": lambda text: {"messages": [_user(role=text)]},
    "name": lambda text: {"messages": [_user(name=text)]},
    "system content": lambda text: {"messages": [_user(text, role="system"), _user()]},
    "assistant content": lambda text: _reply(content=text),
    "reasoning": lambda text: _reply(reasoning_content=text, thinking=text),
    "tool name": lambda text: _tool_use(name=text),
    "tool arguments": lambda text: _tool_use(argument=text),
    "tool call id": lambda text: _tool_use(id=text),
    "tool result": lambda text: _tool_use(result=text),
    "tool description": _tool_offer,
}

_FULL_WIDTH = {point: point + 0xFEE0 for point in range(0x21, 0x7F)}
_INSERTED = {
    "a zero-width space": "\u200b",
    "a soft hyphen": "\u00ad",
    "a byte order mark": "\ufeff",
    "a control character": "\x01",
    "a combining accent": "\u0301",
    "a space": " ",
}


def inserting(extra: str) -> Spell:
    return lambda text: text[: len(text) // 2] + extra + text[len(text) // 2 :]


def disguises(normalizer: Any) -> dict[str, Spell]:
    """Name -> a way to write a token that a filter on its spelling misses. The normalizer's own rules add to them."""
    found: dict[str, Spell] = {
        "full-width characters": lambda text: text.translate(_FULL_WIDTH),
        "one full-width character": lambda text: text[0].translate(_FULL_WIDTH) + text[1:],
        "plain characters": lambda text: unicodedata.normalize("NFKC", text),
        "another case": str.swapcase,
        **{name: inserting(extra) for name, extra in _INSERTED.items()},
    }
    for old, new in _replacements(normalizer):
        found[f"{old!r}, which the normalizer replaces"] = _undoing(old, new)
    return found


def _undoing(old: str, new: str) -> Spell:
    return (lambda text: text.replace(new, old, 1)) if new else inserting(old)


def _replacements(step: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(step, dict):
        return
    for inner in steps[:64] if isinstance(steps := step.get("normalizers"), list) else ():
        yield from _replacements(inner)
    pattern, new = step.get("pattern"), step.get("content")
    if isinstance(pattern, dict) and isinstance(new, str):
        if isinstance(old := pattern.get("String"), str):
            yield old, new
        elif isinstance(regex := pattern.get("Regex"), str):  # It is never run here: its literals are the guesses.
            yield from ((old, new) for old in sorted({*regex} - {*r"\[](){}|+*?^$"})[:16])
