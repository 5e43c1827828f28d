"""Renders the user's conversations, and tells what the template leaves out and what there is to learn."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokaudit import Audit, Conversation, Failure
from tokaudit_corpora.chats import Chat

_ANSWERING = ("assistant", "model")
_BLOCK_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
_START, _END = "\U0010fffc", "\U0010fffd"
_MASKED = re.compile(f"{_START}\\s*[^\\s{_END}]")
_WORD = re.compile(r"[^\W_]+")


class Chats:
    def __init__(self, audit: Audit) -> None:
        self._tokenizer, found = audit.tokenizer, audit.chat.formats
        self.format = found[0] if found else None
        self._has_others = len(found) > 1
        source = self.format.template.source if self.format and self.format.template else ""
        # `trace` compiles the template anew for each conversation, which is too slow for a whole corpus.
        self._marked = _BLOCK_TAG.sub(_marker, source)
        self.has_mask = bool(self.format and self.format.has_mask)

    def fitted(self, conversation: Conversation) -> Conversation:
        """With its text in parts, where the template takes no plain strings."""
        if not (self.format and self.format.needs_parts):
            return conversation
        return {**conversation, "messages": list(Chat.of("", conversation).in_parts().messages)}

    def render(self, conversations: Sequence[Conversation]) -> list[str | Failure]:
        return self._tokenizer.render_undated([self.fitted(each) for each in conversations])

    def lack_mask(self, conversations: Sequence[Conversation]) -> list[bool]:
        """Whether the template's `{% generation %}` blocks write nothing for each."""
        if not self.has_mask:
            return [False] * len(conversations)
        marked = self._tokenizer.render_undated([self.fitted(each) for each in conversations], self._marked)
        return [
            isinstance(text, str) and not _MASKED.search(text) and not (self._has_others and "tools" in each)
            for each, text in zip(conversations, marked, strict=True)
        ]


def _marker(tag: re.Match[str]) -> str:
    inside = f"if true %}}{_END}{{% endif %}}{{% endwith" if tag[2] else f"with %}}{_START}{{% if true %}}{{% endif"
    return f"{tag[1]}{inside}{tag[3]}"


def said(conversation: Conversation) -> Iterator[tuple[str, bool]]:
    """Every string in its messages, and whether an assistant wrote it."""
    for message in conversation["messages"]:
        yield from ((text, message["role"] in _ANSWERING) for text in _strings(message) if text)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _strings([each for key, each in value.items() if key not in ("role", "type", "id", "tool_call_id")])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)


def has_answer(conversation: Conversation) -> bool:
    answers = (each for each in conversation["messages"] if each["role"] in _ANSWERING)
    return any(each["content"].strip() or each.get("tool_calls") for each in answers)


def dropped_role(conversation: Conversation, rendered: str) -> str | None:
    """That of a message which is left out. Only its last words tell, since templates trim, escape and cut reasoning."""
    for message in conversation["messages"]:
        words = _WORD.findall(message["content"].rpartition("</think>")[2][-60:])
        if not all(word in rendered for word in words[-3:]):
            return str(message["role"])
    return None
