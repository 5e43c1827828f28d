"""What one format makes of the corpus's conversations, and of each of their beginnings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Conversation
from tokaudit_corpora.chats import QUESTION, Chat, Message, said, system_chats, user

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

PLAIN = ("single", "exchange", "system", "many-turns", "multilingual", "code", "long-message", "long-history")
"""The shapes that every chat model meets. The others need a template that supports them."""
MORE_SYSTEM = ("two-systems", "late-system", "second-system")
"""The shapes of `system_chats`."""


def family(chat: Chat) -> str:
    """The shape, where all of the user's own conversations count as one."""
    return "corpus" if chat.shape.startswith("corpus-") else chat.shape


def is_prompted(chat: Chat) -> bool:
    return bool(chat.keywords.get("add_generation_prompt"))


def position(text: str, rendered: str) -> int:
    """Where a message's text is, as it was given or as a JSON string; else -1."""
    spellings = (text, json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1])
    return next((rendered.rfind(each) for each in spellings if each in rendered), -1)


def after(message: Message, rendered: str) -> str | None:
    """What follows this message's text, if that is there."""
    _, found, rest = rendered.rpartition(said(message)[-1])
    return rest if found else None


@dataclass
class Samples:
    format: "Format"

    @cached_property
    def rows(self) -> list[tuple[Chat, str | Failure]]:
        """Simplest first, and each conversation after its own beginnings, so the first to show a fault is short."""
        stuck = self.format.is_stuck
        chats = [replace(QUESTION, shape="single")] if stuck else list(map(self.format.fitted, self._chats()))
        return list(zip(chats, self.format.render(chats), strict=True))

    @cached_property
    def rendered(self) -> list[tuple[Chat, str]]:
        return [(chat, text) for chat, text in self.rows if isinstance(text, str)]

    def beginning(self, shape: str, count: int, prompted: bool = False) -> tuple[Chat, str] | None:
        """The first `count` messages of a conversation and their text, if they render."""
        return self._beginnings.get((shape, count, prompted))

    @cached_property
    def _beginnings(self) -> dict[tuple[str, int, bool], tuple[Chat, str]]:
        return {(chat.shape, len(chat.messages), is_prompted(chat)): (chat, text) for chat, text in self.rendered}

    def _chats(self) -> Iterator[Chat]:
        audit = self.format.audit
        for shape, conversation in (audit.conversations | _derived(audit.options.deep)).items():
            keywords = {key: value for key, value in conversation.items() if key != "messages"}
            keywords.pop("add_generation_prompt", None)
            if "tools" in keywords and not self.format.gets_tools:
                continue
            whole = self.format.given(Chat(shape, tuple(conversation["messages"]), keywords))
            for count, message in enumerate(whole.messages, 1):
                if message["role"] != "system" and (count <= 7 or count == len(whole.messages)):
                    yield whole.first(count)
                    if message["role"] != "assistant":
                        yield whole.first(count).prompted()


def _derived(deep: bool) -> dict[str, Conversation]:
    """Conversations too long for a corpus, and orders of roles that it lacks."""
    scale = 10 if deep else 1
    history = [
        {"role": ("user", "assistant")[turn % 2], "content": f"This is turn {turn} of many."}
        for turn in range(40 * scale + 1)
    ]
    shapes = {
        "long-message": [{"role": "user", "content": "Read on. " * 1000 * scale + "The end."}],
        "long-history": history,
        "repeated-role": [user(), user(2)],
        **{shape: list(chat.messages) for shape, chat in zip(MORE_SYSTEM, system_chats(), strict=True)},
    }
    return {shape: {"messages": messages} for shape, messages in shapes.items()}
