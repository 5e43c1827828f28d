from collections.abc import Iterator

from tokaudit import Audit, Finding, Need, check
from tokaudit.facts.chat.format import Format

from . import tool_parsing
from .balance import ROUND_UNBALANCED
from .each_format import for_each_format
from .failures import TOOLS_FAIL
from .faults import findings
from .hidden_tags import hidden_tags
from .laws import faults
from .losses import ARGUMENTS_DROPPED, DEFINITION_LOST, STEP_DROPPED
from .reading_back import ARGUMENTS_ENCODED_TWICE, ARGUMENTS_MALFORMED, DEFINITION_MALFORMED, NULL_AS_NONE
from .tool_parsing import CALL_TAGS_SPECIAL, parsed_back

_OF_REQUESTS = (
    *(DEFINITION_LOST, DEFINITION_MALFORMED, ARGUMENTS_ENCODED_TWICE, ARGUMENTS_DROPPED, ARGUMENTS_MALFORMED),
    *(NULL_AS_NONE, STEP_DROPPED, TOOLS_FAIL, ROUND_UNBALANCED),
)
KINDS = (*_OF_REQUESTS, *tool_parsing.KINDS)


@check("tool-calling", needs=[Need.TOKENIZER], group="catalogue", on_template=True, kinds=KINDS)
def tool_calling(audit: Audit) -> Iterator[Finding]:
    """Tools, calls and results reach the prompt whole, and a call can be parsed back.

    An agent's every step goes through the template, and what it loses there shows only as a model that calls tools
    badly. Requests are generated with the schemas that Pydantic and MCP servers write, with arguments as a dict and as
    a JSON string, and with calls alone, together and in turn, beside system messages, parts, reasoning and nulls.
    Where there is a `tool_use` template, that one is judged. A template that knows no tools is healthy, and so is one
    that refuses a shape with `raise_exception`.
    """
    found = audit.chat.formats
    label = "tool_use" if any(each.label == "tool_use" for each in found) else "default"
    given_tools = [each for each in found if each.label == label]

    def judged(chat_format: Format) -> Iterator[Finding]:
        if chat_format not in given_tools:
            return
        if chat_format is given_tools[0]:
            audit.measure(supports=chat_format.supports("tools", "parallel_calls"))
        yield from findings(chat_format, faults(chat_format), _OF_REQUESTS)
        if chat_format.tools.forms:
            yield from hidden_tags(
                chat_format, CALL_TAGS_SPECIAL, "A tool call", chat_format.tools.lone_call, "datum_1"
            )
            yield from parsed_back(chat_format.tools)

    yield from for_each_format(audit, judged)
