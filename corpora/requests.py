"""Generates the requests that a chat format is held to: every order of turns, combined with every way of sending it.

Each request has the simpler ones beside it, so the first that shows a defect is as short as it can be.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .chats import (
    EXCHANGE,
    QUESTION,
    TWO_EXCHANGES,
    Chat,
    Message,
    assistant,
    call,
    calling,
    chat,
    result,
    system,
    system_chats,
    text_part,
    tool,
    user,
)

ROLES = ("user", "system", "assistant", "tool")
HARD = ' it\'s "so" \\d\n<b> & é東京'
"""What follows a marker in a hard value: all that some quoting has to escape."""
SYSTEM, TOOLS, REMARK, REASONING = "a system message", "tools", "text beside a call", "reasoning"
OTHER_FORM, ONE_PART, NULLS, HARD_VALUE = "the other form of arguments", "one part", "nulls", "a hard value"
QUOTING = "a question that quotes a marker"
_NULL_KEYS = ("content", "name", "tool_calls", "tool_call_id", "reasoning_content")
_TEXT = {"type": "string", "description": "hint_2"}
_RECORD = {"type": "object", "properties": {"inner_1": {"type": "string", "description": "detail_1"}}}
_MARKUP = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")
_MOST_NAMES = 40


@dataclass(frozen=True)
class Request:
    chat: Chat
    traits: frozenset[str] = frozenset()
    """What it has besides its order of turns."""
    like: Chat | None = None
    """The same request as another client spells it, which must give the same prompt."""
    unlike: Chat | None = None
    """One with a single other value, which must give another prompt."""

    @cached_property
    def turns(self) -> str:
        """A letter for each message's role, and one for each call."""
        return "".join(each["role"][:1] + "c" * len(each.get("tool_calls") or ()) for each in self.chat.messages)

    def is_part_of(self, other: "Request") -> bool:
        """Whether the other has all that this has, so that a defect of this one explains the same there."""
        remaining = iter(other.turns)
        return self.traits <= other.traits and all(letter in remaining for letter in self.turns)

    def mapped(self, change: Callable[[Chat], Chat]) -> "Request":
        return Request(change(self.chat), self.traits, *(each and change(each) for each in (self.like, self.unlike)))

    def varied(self, words: str, change: Callable[[Message], Message], *traits: str) -> "Request":
        """With each message changed."""
        changed = replace(self.chat, shape=_with(self.chat.shape, words), messages=(*map(change, self.chat.messages),))
        return Request(changed, self.traits | {words, *traits})


def parts_in(role: str) -> str:
    return f"parts in the {role} message"


def request(given: Chat, *traits: str, like: Chat | None = None, unlike: Chat | None = None) -> Request:
    """As a server or a trainer sends it: with a generation prompt unless it ends with the assistant's turn."""

    def sent(each: Chat) -> Chat:
        return each if each.messages[-1]["role"] == "assistant" else each.prompted()

    return Request(given, frozenset(traits), like, unlike).mapped(sent)


# Orders of turns


def conversations(words: Collection[str] = ()) -> list[Request]:
    """Those without tools. `words` are those that the template's code acts on."""
    plain = [request(each) for each in (QUESTION, EXCHANGE, TWO_EXCHANGES.first(3), TWO_EXCHANGES)]
    instructed = [each.mapped(lambda given: replace(given, shape=SYSTEM)) for each in map(_with_system, plain)]
    odd = [*system_chats(), chat("two user messages in a row", user(), user(2))]
    odd += [chat("a greeting before the first question", assistant(), user())]
    odd += [chat("a developer message", system(role="developer"), user())] * ("developer" in words)
    quoting = [
        request(chat(f"a question that quotes {word}", user(content=f"question_1 {word} sequel_1")), QUOTING)
        for word in [*filter(_MARKUP.fullmatch, dict.fromkeys(words))][:_MOST_NAMES]
    ]
    unused = [
        request(
            replace(QUESTION, shape=f"an empty list of {key}").using(**{key: []}), key + " []", NULLS, like=QUESTION
        )
        for key in ("tools", "documents")
        if key in words
    ]
    return [*plain, *instructed, *(request(each, each.shape) for each in odd), *quoting, *unused]


def rounds(*, as_string: bool = False) -> list[Request]:
    """An agent's loop at each point where it is rendered. `as_string` is the usual form of its arguments."""
    one, two = (call(n, {f"field_{n}": f"datum_{n}", "extra_1": f"datum_{n + 2}"}, as_string=as_string) for n in (1, 2))
    first, second = (user(), calling(one), result()), (calling(two), result(2))
    parallel = user(), calling(one, two), result(), result(2)
    stories = {
        "a tool call": first[:2],
        "a tool's result": first,
        "an answer after a tool's result": (*first, assistant()),
        "a question after a tool's result": (*first, user(2)),
        "a question after a round of tools": (*first, assistant(), user(2)),
        "two calls at once": parallel[:2],
        "the results of two calls": parallel,
        "an answer after two results": (*parallel, assistant()),
        "a question after two results": (*parallel, user(2)),
        "a second call": (*first, second[0]),
        "the result of a second call": (*first, *second),
        "two calls in turn": (*first, *second, assistant()),
        "calls for two questions": (*first, assistant(), user(2), *second),
        "an answer long after two calls": (*first, *second, assistant(), user(2), assistant(2)),
    }
    tools = [_with_extra(tool(number)) for number in (1, 2)]
    return [
        request(Chat(shape, messages, {"tools": tools[: 1 + ("function_2" in json.dumps(messages))]}), TOOLS)
        for shape, messages in stories.items()
    ]


def offers() -> list[Request]:
    """Tools that are not called."""
    given = (chat("a tool", user()), replace(EXCHANGE, shape="a tool that is not called"))
    plain = [request(each.using(tools=[tool()]), TOOLS) for each in given]
    longer = request(replace(TWO_EXCHANGES, shape="tools in a long conversation").using(tools=[tool()]), TOOLS)
    return [*plain, longer, *map(_with_system, (*plain, longer))]


# Ways of sending them


def variations(given: Iterable[Request], *, parts: Iterable[str], thought: str) -> Iterator[Request]:
    """Each request as other clients send it. `parts` are the roles to try as parts, and `thought` is a field."""
    roles = list(parts)
    for base in given:
        present = [role for role in roles if any(_says(each, role) for each in base.chat.messages)]
        made = [base.varied(parts_in(role), _in_two_parts(base.chat, role)) for role in present]
        made += [base.varied(f"an empty {role} message", _emptied(role)) for role in ROLES[1:] if len(base.turns) < 5]
        made.append(base.varied(REASONING, _reasoning(base.chat, thought)))
        equal = [base.varied("null keys", _padded, NULLS), base.varied("an empty list of calls", _without_calls, NULLS)]
        if len(roles) > 1:  # vLLM hands every text over so, where a template loops over content.
            equal.append(base.varied("each text as one part", _as_part, ONE_PART, *map(parts_in, ROLES)))
        if "c" in base.turns:
            made += [base.varied(REMARK, _remarked(base.chat)), _with_system(base)]
            absent = base.varied("no content beside a call", _beside_calls())
            null = base.varied("null content beside a call", _beside_calls(content=None), NULLS, *absent.traits)
            made += [base.varied("no ids, as transformers' guide has it", _without("id", "tool_call_id"))]
            made += [base.varied("no name in a result, as OpenAI's API has it", _without("name"))]
            made += [absent, replace(null, like=absent.chat)]
            equal.append(base.varied("arguments in the other form", _other_form, OTHER_FORM))
        made += [replace(each, like=base.chat) for each in equal]
        yield from (each for each in made if each.chat.messages != base.chat.messages)


def _with_system(base: Request) -> Request:
    changed = replace(base.chat, shape=_with(base.chat.shape, SYSTEM), messages=(system(), *base.chat.messages))
    return Request(changed, base.traits)


def _with(shape: str, words: str) -> str:
    return f"{shape[:-1]} and {words})" if shape.endswith(")") else f"{shape} (with {words})"


def _says(message: Message, role: str) -> bool:
    return bool(message["role"] == role and message.get("content"))


def _in_two_parts(given: Chat, role: str) -> Callable[[Message], Message]:
    def change(message: Message) -> Message:
        second = f"sequel_{given.messages.index(message) + 1}"
        return {**message, "content": [*map(text_part, (message["content"], second))]}

    return lambda message: change(message) if _says(message, role) else message


def _as_part(message: Message) -> Message:
    return {**message, "content": [text_part(message["content"])]} if message.get("content") else message


def _reasoning(given: Chat, key: str) -> Callable[[Message], Message]:
    turns = [each for each in given.messages if each["role"] == "assistant"]
    return lambda each: {**each, key: f"thought_{turns.index(each) + 1}"} if each in turns else each


def _remarked(given: Chat) -> Callable[[Message], Message]:
    turns = [each for each in given.messages if each.get("tool_calls")]
    return lambda each: {**each, "content": f"remark_{turns.index(each) + 1}"} if each in turns else each


def _beside_calls(**content: None) -> Callable[[Message], Message]:
    def change(message: Message) -> Message:
        return {**{key: value for key, value in message.items() if key != "content"}, **content}

    return lambda message: change(message) if message.get("tool_calls") else message


def _emptied(role: str) -> Callable[[Message], Message]:
    return lambda message: {**message, "content": ""} if message["role"] == role else message


def _without(*keys: str) -> Callable[[Message], Message]:
    def less(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if key not in keys}

    return lambda each: less(each) | ({"tool_calls": [*map(less, each["tool_calls"])]} if "tool_calls" in each else {})


def _padded(message: Message) -> Message:
    """As Arrow leaves a column of messages, and as an SDK dumps one."""
    return {**message, **{key: None for key in _NULL_KEYS if key not in message}}


def _without_calls(message: Message) -> Message:
    return {"tool_calls": [], **message} if message["role"] == "assistant" else message


def _other_form(message: Message) -> Message:
    def converted(function: Mapping[str, Any]) -> dict[str, Any]:
        given = function["arguments"]
        return {
            **function,
            "arguments": json.loads(given) if isinstance(given, str) else json.dumps(given, ensure_ascii=False),
        }

    calls = [{**each, "function": converted(each["function"])} for each in message.get("tool_calls") or ()]
    return {**message, "tool_calls": calls} if calls else message


# Definitions and values


def definitions(words: Iterable[str] = ()) -> Iterator[Request]:
    """Tools as Pydantic, MCP servers and vLLM write them, and with these words as the names of parameters."""

    def offer(shape: str, tools: list[Any], other: Any = None, *traits: str) -> Request:
        unlike = chat(shape, user(), tools=[other]) if other else None
        return request(chat(shape, user(), tools=tools), TOOLS, shape, *traits, unlike=unlike)

    def parameter(spec: Mapping[str, Any], name: str = "field_1", **schema: Any) -> dict[str, Any]:
        return tool(1, {name: {**spec, "description": "hint_1"}}, **schema)

    def function(**changes: Any) -> dict[str, Any]:
        fields = {key: value for key, value in (tool()["function"] | changes).items() if value is not ...}
        return {"type": "function", "function": fields}

    yield offer("the second of two tools", [tool(), tool(2)])
    yield offer("an optional parameter", [tool(1, {"field_1": {**_TEXT, "description": "hint_1"}, "field_2": _TEXT})])
    yield offer("which parameters are required", [tool()], tool(required=[]))
    typed: dict[str, Callable[[str], dict[str, Any]]] = {
        "a parameter's type": lambda name: {"type": name},
        "an array": lambda name: {"type": "array", "items": {"type": name}},
        "an anyOf": lambda name: {"anyOf": [{"type": name}, {"type": "null"}]},
        "a list of types": lambda name: {"type": [name, "null"]},
    }
    for shape, spec in typed.items():
        yield offer(shape, [parameter(spec("integer"))], parameter(spec("string")))
    yield offer("an enum", [parameter({"type": "string", "enum": ["choice_1", "choice_2"]})])
    numbers = (parameter({"type": "integer", "enum": [4071, last]}) for last in (4072, 4073))
    yield offer("an enum of numbers", [next(numbers)], next(numbers))
    yield offer("a nested object", [parameter({**_RECORD, "required": ["inner_1"]})])
    yield offer("an array of objects", [parameter({"type": "array", "items": _RECORD})])
    shared: dict[str, Any] = {"$defs": {"Record": _RECORD}}
    yield offer("a $ref", [parameter({"$ref": "#/$defs/Record"}, **shared)])
    yield offer("a parameter with no description", [tool(1, {"field_1": {"type": "string"}})])
    yield offer("a tool with empty parameters", [tool(1, {})])
    for key in ("description", "parameters"):
        yield offer(absent := f"a tool with no {key}", [function(**{key: ...})])
        yield offer(f"a tool with null for its {key}", [function(**{key: None})], None, absent, NULLS)
    yield offer("a description with quotes", [function(description=f"purpose_1{HARD}")], tool(), HARD_VALUE)
    for word in _names(words):
        yield offer(f"a parameter named {word!r}", [parameter({"type": "string"}, word)])


def values(words: Iterable[str] = (), *, as_string: bool = False) -> Iterator[Request]:
    """Calls with each type of argument in both forms, the usual one first, and results that are not plain."""
    hard = f"datum_1{HARD}"
    given: dict[str, tuple[dict[str, Any], dict[str, Any] | None]] = {
        "arguments": ({"key_1": "datum_1"}, None),
        "two arguments": ({"key_1": "datum_1", "key_2": "datum_2"}, None),
        "a nested argument": ({"key_1": {"key_2": "datum_2", "key_3": "datum_3"}}, None),
        "a list argument": ({"key_1": ["datum_1", "datum_2"]}, None),
        "a number": ({"key_1": 4071, "key_2": 37.7749295}, {"key_1": 4071, "key_2": 37.75}),
        "a zero": ({"key_1": 0}, {"key_1": ""}),
        "a true argument": ({"key_1": True}, {"key_1": ""}),
        "a false argument": ({"key_1": False}, {"key_1": ""}),
        "an empty text argument": ({"key_1": ""}, None),
        "a null argument": ({"key_1": None}, None),
        "empty arguments": ({}, None),
        "a text with quotes": ({"key_1": hard}, {"key_1": "datum_1"}),
        **{f"an argument named {word!r}": ({word: "datum_1"}, None) for word in _names(words)},
    }
    for form in (as_string, not as_string):
        for what, (arguments, other) in given.items():
            if form == as_string or "named" not in what:
                traits = [*[what] * (what != "arguments"), *[OTHER_FORM] * (form != as_string)]
                traits += [HARD_VALUE] * (hard in arguments.values())
                like = open_call(arguments, as_string) if form != as_string else None
                unlike = open_call(other, form) if other else None
                yield request(open_call(arguments, form, what), TOOLS, *traits, like=like, unlike=unlike)
    asked = open_call({"key_1": "datum_1"}, as_string)
    numbers = open_call({"key_1": 37.7749295, "key_2": True, "key_3": ["datum_2"], "key_4": hard}, as_string)
    yield request(
        replace(numbers, shape="a call with numbers among its arguments").then(result()), TOOLS, HARD_VALUE, *given
    )
    quoted = replace(asked, shape="a result with quotes").then(result(content=f"result_1{HARD}"))
    yield request(quoted, TOOLS, quoted.shape, HARD_VALUE, unlike=asked.then(result()))


def open_call(arguments: Mapping[str, Any], as_string: bool, what: str = "arguments") -> Chat:
    """A call with these arguments. The schema is open, so that their names are in the prompt only through the call."""
    shape = f"{what} in {'a JSON string' if as_string else 'a dict'}"
    offered = tool(1, {}, additionalProperties=True)
    return chat(shape, user(), calling(call(1, arguments, as_string=as_string)), tools=[offered])


def _with_extra(given: dict[str, Any]) -> dict[str, Any]:
    """Loops show their faults only on several members."""
    given["function"]["parameters"]["properties"]["extra_1"] = {"type": "string", "description": "Any text."}
    return given


def _names(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(word for word in words if re.fullmatch(r"[a-z][A-Za-z_]+", word)))[:_MOST_NAMES]
