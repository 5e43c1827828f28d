"""Conversations in the shapes that clients and trainers send, with a distinct marker in every field.

A marker is a word such as `answer_2`, which no template spells and none of its filters changes. So a field reached the
prompt if its marker is there. Each family lists its simplest shape first.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Conversation = Mapping[str, Any]
Message = Mapping[str, Any]
Part = Mapping[str, Any]

MEDIA = ("image", "audio", "video")
_MARKER = re.compile(r"\b[a-z]+_\d\b")


@dataclass(frozen=True)
class Chat:
    """Messages, and the other keywords of `apply_chat_template`."""

    shape: str
    """In words that fit a finding, such as "two calls at once"."""
    messages: tuple[Message, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, shape: str, conversation: Conversation) -> "Chat":
        keywords = {key: value for key, value in conversation.items() if key != "messages"}
        return cls(shape, tuple(conversation["messages"]), keywords)

    @property
    def conversation(self) -> Conversation:
        # A class that frames chats in Python may add the prompt by default.
        return {"messages": list(self.messages), "add_generation_prompt": False, **self.keywords}

    def using(self, **keywords: Any) -> "Chat":
        return replace(self, keywords={**self.keywords, **keywords})

    def prompted(self) -> "Chat":
        return self.using(add_generation_prompt=True)

    def first(self, count: int) -> "Chat":
        return replace(self, messages=self.messages[:count])

    def then(self, *messages: Message) -> "Chat":
        return replace(self, messages=(*self.messages, *messages))

    @property
    def has_nulls(self) -> bool:
        return any(value is None for message in self.messages for value in message.values())

    def in_parts(self, *roles: str) -> "Chat":
        """With the text of these roles, or of all, as a list of one part."""

        def converted(message: Message) -> Message:
            wanted = isinstance(message.get("content"), str) and (not roles or message["role"] in roles)
            return {**message, "content": [text_part(message["content"])]} if wanted else message

        return replace(self, messages=tuple(map(converted, self.messages)))

    def shorter(self) -> Iterator["Chat"]:
        """Each conversation that a client could send too, with one or two messages, a call or a tool less."""
        messages, tools = self.messages, self.keywords.get("tools") or []
        for size in (2, 1):
            for start in reversed(range(len(messages) - size + 1)):
                if _is_sendable(rest := (*messages[:start], *messages[start + size :])):
                    yield replace(self, messages=rest)
        called = {each["function"]["name"] for message in messages for each in message.get("tool_calls") or ()}
        for index, each in enumerate(tools if len(tools) > 1 else ()):
            if each.get("function", each).get("name") not in called:
                yield self.using(tools=[*tools[:index], *tools[index + 1 :]])


def chat(shape: str, *messages: Message, **keywords: Any) -> Chat:
    return Chat(shape, messages, keywords)


def markers(value: Any) -> list[str]:
    """Those in a message, a tool, a part or a text, keys included."""
    return list(dict.fromkeys(_MARKER.findall(value if isinstance(value, str) else json.dumps(value))))


def said(message: Message) -> list[str]:
    """Its text, or that of each of its parts."""
    content = message.get("content") or []
    parts = [text_part(content)] if isinstance(content, str) else content if isinstance(content, list) else []
    return [part["text"] for part in parts if isinstance(part, dict) and isinstance(part.get("text"), str)]


# Fields


def system(number: int = 1, **fields: Any) -> Message:
    return {"role": "system", "content": f"rule_{number}", **fields}


def user(number: int = 1, **fields: Any) -> Message:
    return {"role": "user", "content": f"question_{number}", **fields}


def assistant(number: int = 1, **fields: Any) -> Message:
    return {"role": "assistant", "content": f"answer_{number}", **fields}


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def media_parts(kind: str) -> list[Part]:
    """A part of this kind as transformers writes it, and then as the OpenAI API and vLLM do."""
    openai = [{"type": f"{kind}_url", f"{kind}_url": {"url": f"{kind}.bin"}}]
    if kind == "audio":
        openai.append({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}})
    return [{"type": kind}, {"type": kind, kind: f"{kind}.bin"}, *openai]


def tool(number: int = 1, properties: Mapping[str, Any] | None = None, **schema: Any) -> dict[str, Any]:
    """A function with one text parameter, unless `properties` gives others."""
    if properties is None:
        properties = {f"field_{number}": {"type": "string", "description": f"hint_{number}"}}
    parameters = {"type": "object", "properties": dict(properties), "required": list(properties)[:1], **schema}
    function = {"name": f"function_{number}", "description": f"purpose_{number}", "parameters": parameters}
    return {"type": "function", "function": function}


def call(number: int = 1, arguments: Mapping[str, Any] | None = None, *, as_string: bool = False) -> dict[str, Any]:
    """A call of `tool(number)`. The OpenAI API sends arguments as a JSON string, and transformers as an object."""
    values = {f"field_{number}": f"datum_{number}"} if arguments is None else dict(arguments)
    given = json.dumps(values, ensure_ascii=False) if as_string else values
    function = {"name": f"function_{number}", "arguments": given}
    return {"id": _call_id(number), "type": "function", "function": function}


def calling(*calls: Mapping[str, Any], content: Any = "", **fields: Any) -> Message:
    return {"role": "assistant", "content": content, "tool_calls": list(calls), **fields}


def result(number: int = 1, **fields: Any) -> Message:
    """The answer to `call(number)`."""
    named = {"tool_call_id": _call_id(number), "name": f"function_{number}"}
    return {"role": "tool", **named, "content": f"result_{number}", **fields}


def _call_id(number: int) -> str:
    return f"call{number:05}"  # Mistral's formats demand nine letters or digits.


def _is_sendable(messages: tuple[Message, ...]) -> bool:
    """It starts with the user, turns alternate, and results answer exactly the calls before them."""
    waiting: list[str | None] = []
    last = None
    for message in messages:
        role = message["role"]
        if role == "tool":
            if message.get("tool_call_id") not in waiting:
                return False
            waiting.remove(message.get("tool_call_id"))
        elif waiting or (role == "assistant" and last in (None, role)) or role == last == "user":
            return False
        waiting += [each.get("id") for each in message.get("tool_calls") or ()]
        last = last if role == "system" else role
    return last is not None


# Families

QUESTION = chat("one question", user())
EXCHANGE = chat("a question and its answer", user(), assistant())
TWO_EXCHANGES = chat("two questions and their answers", user(), assistant(), user(2), assistant(2))
WITH_SYSTEM = chat("a system message", system(), user(), assistant())
CALL = chat("a tool call", user(), calling(call()), tools=[tool()])


def plain_chats() -> list[Chat]:
    return [QUESTION.prompted(), EXCHANGE, WITH_SYSTEM, TWO_EXCHANGES.first(3).prompted(), TWO_EXCHANGES]


def system_chats() -> list[Chat]:
    """Agents put instructions in more places than the start."""
    return [
        chat("two system messages", system(), system(2), user()).prompted(),
        chat("a system message after the first turn", user(), assistant(), system(2), user(2)).prompted(),
        chat("a second system message later on", system(), user(), assistant(), system(2), user(2)).prompted(),
    ]
