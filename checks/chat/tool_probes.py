"""Tools and calls in the shapes that agents send."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tokaudit.facts.chat.tools import ONE_TOOL, open_call
from tokaudit_corpora.chats import Chat, call, chat, tool, user

_TEXT = {"type": "string", "description": "hint_2"}
_NAME = f"function_1|{call()['id']}"
"""Some formats make up ids that hold the name, and write only those."""
_RECORD = {"type": "object", "properties": {"inner_1": _TEXT}, "required": ["inner_1"]}


class Offer(NamedTuple):
    """A question with tools."""

    chat: Chat
    needs: tuple[str, ...] = ()
    """The markers that the prompt must have."""
    unlike: Chat | None = None
    """The same with another type. Formats spell types as they like, but these two must not look the same."""
    about: str = "properties"
    """What the template's line for it would say."""


class Values(NamedTuple):
    """A call's arguments."""

    shape: str
    arguments: Mapping[str, Any]
    needs: tuple[str, ...]
    """Regexes that the call must match."""


def offering(shape: str, *tools: Mapping[str, Any]) -> Chat:
    return chat(shape, user(), tools=list(tools)).prompted()


def _parameter(shape: str, spec: Mapping[str, Any], **schema: Any) -> Chat:
    return offering(shape, tool(1, {"field_1": {**spec, "description": "hint_1"}}, **schema))


def _without(shape: str, key: str) -> Chat:
    function = {name: value for name, value in tool()["function"].items() if name != key}
    return offering(shape, {"type": "function", "function": function})


def _typed(shape: str, spec: Mapping[str, Any], other: Mapping[str, Any]) -> Offer:
    return Offer(_parameter(shape, spec), ("field_1",), _parameter(shape, other), r"\btype\b")


UNDESCRIBED = _without("a tool with no description", "description")
OFFERS = (
    Offer(replace(ONE_TOOL, shape="a tool's name"), ("function_1",), about=r"\btools\b"),
    Offer(replace(ONE_TOOL, shape="a tool's description"), ("purpose_1",), about=r"\btools\b"),
    Offer(offering("the second of two tools", tool(), tool(2)), ("function_1", "function_2"), about=r"\btools\b"),
    Offer(replace(ONE_TOOL, shape="a parameter's name"), ("field_1",), about=r"\btools\b"),
    Offer(replace(ONE_TOOL, shape="a parameter's description"), ("hint_1",)),
    Offer(offering("an optional parameter", tool(1, {"field_1": _TEXT, "field_2": _TEXT})), ("field_2",)),
    _typed("a parameter's type", {"type": "integer"}, _TEXT),
    Offer(_parameter("an enum", {**_TEXT, "enum": ["choice_1", "choice_2"]}), ("choice_1", "choice_2")),
    Offer(_parameter("a nested object", _RECORD), ("inner_1",)),
    _typed("an array", {"type": "array", "items": {"type": "integer"}}, {"type": "array", "items": {"type": "string"}}),
    Offer(_parameter("an array of objects", {"type": "array", "items": _RECORD}), ("inner_1",)),
    Offer(_parameter("a $ref", {"$ref": "#/$defs/Record"}, **{"$defs": {"Record": _RECORD}}), ("inner_1",)),
    _typed("an anyOf", *({"anyOf": [{"type": each}, {"type": "null"}]} for each in ("integer", "string"))),
    _typed("a list of types", {"type": ["integer", "null"]}, {"type": ["string", "null"]}),
    Offer(_parameter("an enum of numbers", {"type": "integer", "enum": [4071, 4072]}), ("4071", "4072")),
    Offer(offering("a parameter with no description", tool(1, {"field_1": {"type": "string"}})), ("field_1",)),
    Offer(offering("a tool with empty parameters", tool(1, {})), ("function_1",), about=r"\btools\b"),
    Offer(_without("a tool with no parameters", "parameters"), ("function_1",), about=r"\btools\b"),
    Offer(UNDESCRIBED, ("function_1",), about=r"\btools\b"),
)

TEXT = Values("arguments", {"key_1": "value_1"}, (_NAME, "key_1", "value_1"))
NESTED = Values("a nested argument", {"key_1": {"key_2": "value_2"}}, ("key_2", "value_2"))
NULL = Values("a null argument", {"key_1": None}, ())
EMPTY = Values("empty arguments", {}, (_NAME,))
VALUES = (
    TEXT,
    Values("two arguments", {"key_1": "value_1", "key_2": "value_2"}, ("value_1", "value_2")),
    NESTED,
    Values("a list argument", {"key_1": ["value_1", "value_2"]}, ("value_1", "value_2")),
    Values("a number", {"key_1": 4071, "key_2": 2.625}, ("4071", r"2\.625")),
    Values("a zero", {"key_1": 0}, (r"key_1.*\b0\b",)),
    Values("a true argument", {"key_1": True}, ("key_1.*[Tt]rue",)),
    Values("a false argument", {"key_1": False}, ("key_1.*[Ff]alse",)),
    Values("an empty text argument", {"key_1": ""}, ("key_1",)),
    NULL,
    EMPTY,
)


def passing(values: Values, as_string: bool) -> Chat:
    return open_call(values.arguments, as_string, values.shape)
