"""What a chat format does with the simplest tools, calls and results."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tokaudit_corpora.chats import Chat, call, calling, chat, result, tool, user
from tokaudit_corpora.requests import open_call

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

ONE_TOOL = chat("a tool", user(), tools=[tool()]).prompted()
_TEXT = {"key_1": "datum_1"}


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
    def knows_results(self) -> bool:
        """Whether it means to take part in a round of tools. Any template may pass a message of any role on."""
        return self.lists_tools or self.format.reads("tool") or self.format.reads("tool_calls")

    @cached_property
    def forms(self) -> list[bool]:
        """For each form of arguments in which a call leaves a trace, whether that is a JSON string."""
        asked = self.format.text(open_call(_TEXT, False).first(1)) or ""
        texts = {as_string: self.format.text(open_call(_TEXT, as_string)) or "" for as_string in (False, True)}
        listed = after_question(asked).count("function_1")
        return [
            form
            for form, text in texts.items()
            if "datum_1" in text or after_question(text).count("function_1") > listed
        ]

    @cached_property
    def as_string(self) -> bool:
        """Whether calls reach the prompt whole only with their arguments as a JSON string."""
        return [form for form in self.forms if "datum_1" in (self.format.text(open_call(_TEXT, form)) or "")] == [True]

    @property
    def lone_call(self) -> Chat:
        """With arguments in the form that works."""
        return chat("a tool call", user(), calling(call(as_string=self.as_string)), tools=[tool()])

    @property
    def lone_result(self) -> Chat:
        return self.lone_call.then(result()).prompted()

    @property
    def two_calls(self) -> Chat:
        calls = (call(number, as_string=self.as_string) for number in (1, 2))
        return chat("two calls at once", user(), calling(*calls), tools=[tool(), tool(2)])

    @property
    def takes_parallel_calls(self) -> bool:
        return bool(self.forms) and self.keeps(self.two_calls, "datum_1", "datum_2")

    def keeps(self, chat: Chat, *markers: str) -> bool:
        text = self.format.text(chat) or ""
        return all(each in text for each in markers)
