"""How a chat format takes reasoning, and which switches it has, learned from its syntax tree and by rendering."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tokaudit_corpora.chats import Message, assistant, text_part

from .formats import TAG, Format
from .template_words import Words

THOUGHT = "thought_1"
REASONING = re.compile(r"think|thought|reason|analysis|channel", re.IGNORECASE)
FIELDS = ("reasoning_content", "reasoning", "thinking")
SWITCHES = ("enable_thinking", "reasoning_effort", "thinking_budget")
"""Clients send these whatever the template, so one that it reads is a switch even if it also sets it."""

_HISTORY = re.compile(r"preserve|keep|retain|clear|drop|truncate|strip|skip|history|past", re.IGNORECASE)
_GRADED = re.compile(r"effort|strength|level|mode", re.IGNORECASE)
_TEXT = re.compile(r"token|tag|prompt|content|text|start|end|open|close|prefix|instruction", re.IGNORECASE)
_OPENERS = (("/", ""), ("end", "start"), ("end", "begin"), ("END", "START"), ("END", "BEGIN"), ("close", "open"))
_MOST = 8


@dataclass(frozen=True)
class ReasoningForm:
    """One way of giving an assistant's reasoning."""

    form: Literal["field", "part", "inline"]
    key: str
    """The field, the part's type, or the closing tag."""
    opener: str = ""

    def __str__(self) -> str:
        if self.form == "inline":
            return f"in the content before {self.key!r}"
        return f"as {self.key}" if self.form == "field" else f"as a part of type {self.key!r}"

    def given(self, message: Message | None = None) -> Message:
        """An assistant's message, with reasoning added."""
        message = message or assistant()
        if self.form == "field":
            return {**message, self.key: THOUGHT}
        if self.form == "inline":
            return {**message, "content": f"{self.opener}{THOUGHT}{self.key}{message['content']}"}
        return {**message, "content": [{"type": self.key, self.key: THOUGHT}, text_part(message["content"])]}


@dataclass(frozen=True)
class Switch:
    """A keyword of `apply_chat_template` that steers reasoning."""

    name: str
    values: tuple[Any, ...]

    @property
    def is_for_history(self) -> bool:
        return bool(_HISTORY.search(self.name))

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [{self.name: value} for value in self.values]


def ways(chat_format: Format, words: Words) -> list[ReasoningForm]:
    """Those worth trying. Python framing may take any field."""
    keys = [key for key in words.keys if key.isidentifier() and REASONING.search(key)] if words.is_known else FIELDS
    types = [text for text in words.constants if text.isidentifier() and REASONING.search(text)]
    return [
        *(ReasoningForm("field", key) for key in sorted(keys, key=lambda key: key not in FIELDS)[:_MOST]),
        *(ReasoningForm("part", text) for text in types[:_MOST] if text in words.compared and text in words.keys),
        *list(dict.fromkeys(_inline(chat_format, words)))[:_MOST],
    ]


def switches(words: Words) -> list[Switch]:
    names = [name for name in words.variables if name in SWITCHES or (name in words.inputs and _steers(name))]
    return [Switch(name, _values(name, words)) for name in (names[:_MOST] if words.is_known else SWITCHES[:1])]


def _steers(name: str) -> bool:
    return bool(REASONING.search(name)) and not _TEXT.search(name)


def _values(name: str, words: Words) -> tuple[Any, ...]:
    if "budget" in name:
        return 0, 1024
    spelled = words.values.get(name, [])[:_MOST]
    if _GRADED.search(name):
        return tuple(dict.fromkeys(["none", "low", "high", *spelled, *([False, True] if "mode" in name else [])]))
    return False, True, *spelled


def _inline(chat_format: Format, words: Words) -> Iterator[ReasoningForm]:
    """Any marker at which the template cuts text may end reasoning. Of the others, only their names tell."""
    cuts = [text for text in words.cuts if len(text.strip()) > 3 and not text.strip().isalnum()][:_MOST]
    source = chat_format.template.source if chat_format.template else ""
    written = [tag[0] for tag in chat_format.tags(source) if REASONING.search(tag[0])]
    tags = list(dict.fromkeys([*cuts, *written, *(f"</{tag[1:]}" for tag in written if re.fullmatch(r"<\w+>", tag))]))
    paired = {closer: opener for closer in tags if (opener := _opener(closer, source))}
    yield from (ReasoningForm("inline", closer, opener) for closer, opener in paired.items())
    loose = [text for text in cuts if text not in paired and text not in paired.values()]
    for closer in loose:
        yield ReasoningForm(
            "inline", closer, next((other for other in loose if other != closer and _alike(other, closer)), "")
        )


def _opener(closer: str, source: str) -> str:
    guesses = [closer.replace(old, new, 1) for old, new in _OPENERS if old in closer]
    known = next((guess for guess in guesses if guess in source), "")
    return known or (guesses[0] if "/" in closer and TAG.fullmatch(closer.strip()) else "")


def _alike(one: str, other: str) -> bool:
    return re.findall(r"\w+", one) == re.findall(r"\w+", other)
