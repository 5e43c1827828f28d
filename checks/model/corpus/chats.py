"""Nothing is lost: what the chat template leaves out of a row's conversation, and what it adds to it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokaudit import Conversation, Kind, Tokenizer
from tokaudit.facts.chat.answers import ANSWERING
from tokaudit.facts.chat.reasoning import FIELDS

from . import faults

_THOUGHTS = (*FIELDS, "thought", "thoughts", "analysis")
_WORD = re.compile(r"[^\W_]+")
_MOST_SHAPES = 10_000
_MAY_BE_NULL = ("default", "const")

Loss = tuple[Kind, str]
"""With the part that is lost, in words."""


class Leaves:
    """Which parts reach the prompt depends on a conversation's shape, so each shape is tried once, with marked "
    "parts."""

    def __init__(self) -> None:
        self._known: dict[object, list[Loss]] = {}

    def lost(self, tokenizer: Tokenizer, conversations: Sequence[Conversation]) -> list[list[Loss]]:
        shapes, known = list(map(_shape, conversations)), self._known
        if len(known) > _MOST_SHAPES:
            known = self._known = {}
        new = {shape: each for shape, each in zip(shapes, conversations, strict=True) if shape not in known}
        probes = [_Probe(each) for each in new.values()]
        rendered = tokenizer.render_undated([probe.conversation for probe in probes])
        for shape, probe, text in zip(new, probes, rendered, strict=True):
            known[shape] = [loss for mark, loss in probe.marks.items() if isinstance(text, str) and mark not in text]
        return [known[shape] for shape in shapes]


class _Probe:
    """A conversation with a mark at the end of each of its parts."""

    def __init__(self, given: Conversation) -> None:
        self.marks: dict[str, Loss] = {}
        messages = given["messages"]
        asked = max((index for index, each in enumerate(messages) if each["role"] == "user"), default=0)
        self.conversation = {**given, "messages": [self._message(each, at < asked) for at, each in enumerate(messages)]}
        if tools := given.get("tools"):
            self.conversation["tools"] = [self._tool(each) for each in tools]

    def _mark(self, what: str, kind: Kind = faults.DROPPED) -> str:
        self.marks[mark := f"zq{len(self.marks)}qz"] = kind, what
        return mark

    def _message(self, message: Mapping[str, Any], is_past: bool) -> dict[str, Any]:
        marked, calls = dict(message), message.get("tool_calls")
        # A format may take the text beside a call for reasoning, which many cut once the next question has come.
        reasoning = faults.PAST_REASONING if is_past else faults.DROPPED
        if _text(message).strip():
            what = ("the text beside a call", reasoning) if calls else (f"a message (role {message['role']!r})",)
            text = _text(message) + self._mark(*what)
            marked["content"] = text if isinstance(message["content"], str) else [{"type": "text", "text": text}]
        for key in _thoughts(message):
            marked[key] += self._mark(f"the reasoning under {key!r}", reasoning)
        if calls:
            marked["tool_calls"] = [{**each, "function": self._call(each["function"])} for each in calls]
        return marked

    def _call(self, function: Mapping[str, Any]) -> dict[str, Any]:
        """Some formats write a call's id in place of its name, so the arguments tell where there are some."""
        if arguments := function["arguments"]:
            return {**function, "arguments": {key: self._mark("a tool call") for key in arguments}}
        return {**function, "name": function["name"] + self._mark("a tool call")}

    def _tool(self, tool: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(function := tool.get("function"), Mapping):
            return {**tool, "function": self._tool(function)}
        return {**tool, "name": f"{tool.get('name')}{self._mark('the list of tools')}"}


def _shape(conversation: Conversation) -> object:
    def of(message: Mapping[str, Any]) -> object:
        if len(message) == 2:
            return message["role"], bool(_text(message).strip())
        calls = tuple(len(each["function"]["arguments"]) for each in message.get("tool_calls", ()))
        return message["role"], bool(_text(message).strip()), calls, *_thoughts(message)

    keywords = {
        key: len(value) if key == "tools" else value for key, value in conversation.items() if key != "messages"
    }
    return repr(keywords), *map(of, conversation["messages"])


def _text(message: Mapping[str, Any]) -> str:
    return content if type(content := message["content"]) is str else str(content[0]["text"])


def _thoughts(message: Mapping[str, Any]) -> list[str]:
    return [key for key in _THOUGHTS if isinstance(text := message.get(key), str) and text.strip()]


def altered_role(conversation: Conversation, rendered: str) -> str | None:
    """That of a message whose own words made it vanish. The last ones tell, as templates escape and cut reasoning."""
    for message in conversation["messages"]:
        if (text := _text(message)) not in rendered and "tool_calls" not in message:
            words = _WORD.findall(text.rpartition("</think>")[2][-60:])
            if not all(word in rendered for word in words[-3:]):
                return str(message["role"])
    return None


def unpadded(conversation: Conversation, is_columnar: bool) -> Conversation | None:
    """Without the nulls that stand for other rows' keys, if it has any. In JSON a declared argument may mean one."""
    if "tools" not in conversation and all(len(message) == 2 for message in conversation["messages"]):
        return None
    tools = _without_nulls(conversation.get("tools", []))
    functions = [function for each in tools if isinstance(function := each.get("function", each), dict)]
    declared = {str(each.get("name")): str(each.get("parameters")) for each in functions}

    def call(each: Mapping[str, Any]) -> Mapping[str, Any]:
        function, schema = each["function"], declared.get(each["function"]["name"])
        given = function["arguments"]
        own = {key: value for key, value in given.items() if value is not None or not schema or repr(key) in schema}
        return {**each, "function": {**function, "arguments": _without_nulls(given) if is_columnar else own}}

    messages = [
        {**each, "tool_calls": list(map(call, each["tool_calls"]))} if "tool_calls" in each else each
        for each in conversation["messages"]
    ]
    clean = {**conversation, "messages": messages, **({"tools": tools} if tools else {})}
    return None if clean == conversation else clean


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None or key in _MAY_BE_NULL}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def has_media(conversation: Conversation) -> bool:
    """Or any other part than text, for which a template writes something of its own."""
    lists = (content for each in conversation["messages"] if isinstance(content := each.get("content"), list))
    return any(isinstance(part, dict) and part.get("type", "text") != "text" for parts in lists for part in parts)


def said(conversation: Conversation) -> Iterator[tuple[str, bool]]:
    """Every string in its messages, and whether an assistant wrote it."""
    for message in conversation["messages"]:
        for text in [message["content"]] if len(message) == 2 else _strings(message):
            if text:
                yield text, message["role"] in ANSWERING


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _strings([each for key, each in value.items() if key not in ("role", "type", "id", "tool_call_id")])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)


def filled_answers(conversation: Conversation) -> list[bool]:
    """For each answer, whether it says or calls anything."""
    answers = (each for each in conversation["messages"] if each["role"] in ANSWERING)
    return [bool(_text(each).strip() or each.get("tool_calls")) for each in answers]
