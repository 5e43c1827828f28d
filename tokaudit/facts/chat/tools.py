"""What a chat format does with the simplest tools, calls and results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tokaudit_corpora.chats import Chat, call, calling, chat, result, tool, tool_rounds, user

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

ONE_TOOL = chat("a tool", user(), tools=[tool()]).prompted()
_TEXT = {"key_1": "value_1"}


def open_call(arguments: Mapping[str, Any], as_string: bool, what: str = "arguments") -> Chat:
    """A call with these arguments. The schema is open, so that their names are in the prompt only through the call."""
    shape = f"{what} in {'a JSON string' if as_string else 'a dict'}"
    offered = tool(1, {}, additionalProperties=True)
    return chat(shape, user(), calling(call(1, arguments, as_string=as_string)), tools=[offered])


def after_question(text: str) -> str:
    return text.partition("question_1")[2]


@dataclass
class ToolSupport:
    """What a format does with one tool, one call and one result."""

    format: "Format"

    @cached_property
    def lists_tools(self) -> bool:
        text = self.format.text(ONE_TOOL) or ""
        return "function_1" in text or "purpose_1" in text

    @cached_property
    def forms(self) -> list[bool]:
        """For each form of arguments in which a call leaves a trace, whether that is a JSON string."""
        asked = self.format.text(open_call(_TEXT, False).first(1)) or ""
        texts = {as_string: self.format.text(open_call(_TEXT, as_string)) or "" for as_string in (False, True)}
        listed = after_question(asked).count("function_1")
        return [
            form
            for form, text in texts.items()
            if "value_1" in text or after_question(text).count("function_1") > listed
        ]

    @cached_property
    def as_string(self) -> bool:
        """Whether calls reach the prompt whole only with their arguments as a JSON string."""
        return [form for form in self.forms if "value_1" in (self.format.text(open_call(_TEXT, form)) or "")] == [True]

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

    @property
    def takes_parallel_calls(self) -> bool:
        return bool(self.forms) and self.keeps(self.two_calls, "value_1", "value_2")

    def keeps(self, chat: Chat, *markers: str) -> bool:
        text = self.format.text(chat) or ""
        return all(each in text for each in markers)
