"""Tools and calls in the shapes that agents send, and what a format does with the simplest of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tokaudit_corpora.chats import Chat, call, calling, chat, result, tool, tool_rounds, user

from .formats import Format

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


ONE_TOOL = offering("a tool", tool())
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
    """A call with these arguments. The schema is open, so that their names are in the prompt only through the call."""
    shape = f"{values.shape} in {'a JSON string' if as_string else 'a dict'}"
    offered = tool(1, {}, additionalProperties=True)
    return chat(shape, user(), calling(call(1, values.arguments, as_string=as_string)), tools=[offered])


def after_question(text: str) -> str:
    return text.partition("question_1")[2]


@dataclass
class Support:
    """What a format does with one tool, one call and one result. Losing those is for `chat-template` to report."""

    format: Format

    @cached_property
    def lists_tools(self) -> bool:
        text = self.format.text(ONE_TOOL) or ""
        return "function_1" in text or "purpose_1" in text

    @cached_property
    def forms(self) -> list[bool]:
        """For each form of arguments in which a call leaves a trace, whether that is a JSON string."""
        asked = self.format.text(passing(TEXT, False).first(1)) or ""
        texts = {as_string: self.format.text(passing(TEXT, as_string)) or "" for as_string in (False, True)}
        listed = after_question(asked).count("function_1")
        return [
            form
            for form, text in texts.items()
            if "value_1" in text or after_question(text).count("function_1") > listed
        ]

    @cached_property
    def as_string(self) -> bool:
        """Whether calls reach the prompt whole only with their arguments as a JSON string."""
        return [form for form in self.forms if "value_1" in (self.format.text(passing(TEXT, form)) or "")] == [True]

    @cached_property
    def rounds(self) -> list[Chat]:
        """An agent's loop, with arguments in the form that works."""
        rounds = tool_rounds(as_string=self.as_string)
        calls = [call(number, as_string=self.as_string) for number in (1, 2)]
        second = user(2), calling(calls[1]), result(2)
        both = [tool(), tool(2)]
        parallel = user(), calling(*calls), result(), result(2)
        return [
            *rounds,
            replace(rounds[2].then(*second), shape="calls for two questions").using(tools=both).prompted(),
            chat("an answer after two results", *parallel, rounds[2].messages[-1], tools=both),
            chat("a question after two results", *parallel, user(2), tools=both).prompted(),
        ]

    @property
    def lone_call(self) -> Chat:
        return self.rounds[0]

    @property
    def lone_result(self) -> Chat:
        return self.rounds[1]

    @property
    def two_calls(self) -> Chat:
        return next(each for each in self.rounds if len(each.messages[-1].get("tool_calls", ())) > 1)

    def keeps(self, chat: Chat, *markers: str) -> bool:
        text = self.format.text(chat) or ""
        return all(each in text for each in markers)
