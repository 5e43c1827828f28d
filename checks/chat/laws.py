"""The laws that bind each request by itself. `chat-template` and `tool-calling` each report their kinds of fault."""

from collections.abc import Iterator

from tokaudit import Failure
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.leaves import leaves
from tokaudit.facts.chat.requests import PROSE
from tokaudit_corpora.requests import Request

from .balance import unbalanced
from .equal_inputs import equal_inputs
from .failures import failure_faults
from .faults import Fault, Law, Rendered, simplest
from .losses import lost_leaves, misplaced_leaves
from .reading_back import broken_quoting, python_values
from .turns import generation_prompt

_LAWS: tuple[Law, ...] = (lost_leaves, misplaced_leaves, python_values, broken_quoting, unbalanced)


def faults(chat_format: Format) -> list[Fault]:
    return chat_format.shared(_simplest)


def _simplest(chat_format: Format) -> list[Fault]:
    return simplest(all_faults(chat_format))


def all_faults(chat_format: Format) -> Iterator[Fault]:
    for request, result in chat_format.requests.rows:
        if isinstance(result, Failure):
            yield from failure_faults(chat_format, request, result)
            continue
        rendered = _rendered(chat_format, request, result)
        yield from (found := [fault for law in _LAWS for fault in law(rendered)])
        # Two prompts also differ where one has lost a leaf, or has it in a Python list. Unread tools are in neither.
        if all((fault.kind, fault.cause) == (None, "tools") for fault in found):
            yield from equal_inputs(rendered)
        if not any(fault.cause.startswith("lost") for fault in found):
            yield from generation_prompt(rendered)


def _rendered(chat_format: Format, request: Request, text: str) -> Rendered:
    return Rendered(chat_format, request, text, leaves(request.chat, has_markers=PROSE not in request.traits))
