"""The leaves of a conversation: each piece of it that has to reach the prompt."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tokaudit_corpora.chats import Chat, markers, said

Part = Literal["text", "name", "argument", "definition"]


class Leaf(NamedTuple):
    text: str
    part: Part
    """A message's text, the name or an argument of a call, or a piece of a tool's definition."""
    message: int = -1
    call: int = -1

    def place(self, prompt: str) -> int:
        """Where it last stands, as it was given or as in a JSON string; else -1."""
        if (at := prompt.rfind(self.text)) >= 0:
            return at
        return max(prompt.rfind(json.dumps(self.text, ensure_ascii=each)[1:-1]) for each in (False, True))


def leaves(chat: Chat, *, has_markers: bool = True) -> list[Leaf]:
    """In the order of the conversation. Without markers they are the messages' whole texts, which may be trimmed."""
    if not has_markers:
        rows = ((index, text.strip()) for index, each in enumerate(chat.messages) for text in said(each))
        return [Leaf(text, "text", index) for index, text in rows if text]
    defined = markers(chat.keywords.get("tools"))
    return [*(Leaf(text, "definition") for text in defined), *_in_messages(chat, defined)]


def _in_messages(chat: Chat, defined: list[str]) -> Iterator[Leaf]:
    for index, message in enumerate(chat.messages):
        yield from (Leaf(text, "text", index) for text in markers(message.get("content")))
        for number, each in enumerate(message.get("tool_calls") or ()):
            yield Leaf(each["function"]["name"], "name", index, number)
            own = (text for text in markers(each["function"]["arguments"]) if text not in defined)
            yield from (Leaf(text, "argument", index, number) for text in own)
