from collections.abc import Iterator

from tokaudit import Audit, Finding, Kind, Need, Severity, Use, check, listed
from tokaudit.catalog import causes
from tokaudit.facts.chat.format import STUCK, Format
from tokaudit.facts.chat.tools import ONE_TOOL, ToolSupport
from tokaudit_corpora.chats import Chat, markers

from . import tool_arguments, tool_parsing
from .balance import TURN_UNBALANCED, unbalanced
from .each_format import for_each_format
from .tool_arguments import faulty_arguments, printed_nulls
from .tool_definitions import DEFINITION_LOST, lost_definitions
from .tool_parsing import parsed_back, special_tags
from .tool_probes import OFFERS, TEXT, VALUES, passing

MESSAGE_DROPPED = Kind(
    "message-dropped",
    Severity.WARNING,
    "One of several calls or results leaves no trace, so the model repeats the call or answers without it.",
    "Loop over every call and every result. If the model makes one call at a time, refuse more with raise_exception.",
    detail="Where even a lone call or result is lost, `chat-template` reports it.",
    affects=Use.CHAT,
)
RENDER_FAILS = Kind(
    "render-fails",
    Severity.ERROR,
    "The template raises by accident on a tool or a call that clients send, so such a request gets no answer.",
    "Test that a field is there, and its type, before using it. If the model cannot take such input, say so with "
    "raise_exception.",
    detail="A warning, unless the template hangs or exhausts memory.",
    affects=Use.CHAT,
)
KINDS = (DEFINITION_LOST, *tool_arguments.KINDS, MESSAGE_DROPPED, TURN_UNBALANCED, RENDER_FAILS, *tool_parsing.KINDS)


@check("tool-calling", needs=[Need.TOKENIZER], group="catalogue", on_template=True, kinds=KINDS)
def tool_calling(audit: Audit) -> Iterator[Finding]:
    """Tools, calls and results reach the prompt whole, and a call can be parsed back.

    An agent's every step goes through the template, and what it loses there shows only as a model that calls tools
    badly. Tools are tried with the schemas that Pydantic and MCP servers write, arguments as a dict and as a JSON
    string, and calls alone, together and in turn. Where there is a `tool_use` template, that one is judged. A template
    that knows no tools is healthy, and so is one that refuses a shape with `raise_exception`.
    """
    found = audit.chat.formats
    label = "tool_use" if any(each.label == "tool_use" for each in found) else "default"
    given_tools = [each for each in found if each.label == label]

    def findings(chat_format: Format) -> Iterator[Finding]:
        if chat_format in given_tools:
            yield from _judged(chat_format.tools, measures=chat_format is given_tools[0])

    yield from for_each_format(audit, findings)


def _judged(support: ToolSupport, measures: bool) -> Iterator[Finding]:
    chat_format = support.format
    calls = bool(support.forms)
    if measures:
        chat_format.audit.measure(supports=chat_format.supports("tools", "parallel_calls"))
    if support.lists_tools:
        yield from lost_definitions(chat_format)
    if calls:
        yield from faulty_arguments(support)
        yield from special_tags(support)
        yield from parsed_back(support)
    if calls or support.lists_tools:
        yield from _dropped(support)
        yield from printed_nulls(support)
    yield from _crashes(support)
    # A template may know results and leave the calls to the message's text.
    if calls or (chat_format.mentions("tool") and support.keeps(support.lone_result, "result_1")):
        yield from unbalanced(chat_format, support.rounds)


def _dropped(support: ToolSupport) -> Iterator[Finding]:
    chat_format = support.format
    lone = {"value": support.lone_call, "result": support.lone_result}
    kept = tuple(word for word, chat in lone.items() if support.keeps(chat, f"{word}_1"))

    def lost(chat: Chat, text: str) -> list[str]:
        return [each for each in markers(chat.messages) if each.startswith(kept) and each not in text]

    faulty = [chat for chat, text in chat_format.accepted(support.rounds) if lost(chat, text)]
    if not (found := chat_format.find(faulty, lost)):
        return
    chat, text = found
    word, _, number = lost(chat, text)[0].partition("_")
    what, about = ("call", r"tool_calls\W*(\[|first|last)|tool_calls") if word == "value" else ("result", r"\btool\b")
    witness = chat_format.proof(chat, (len(text), len(text)), about=about)
    yield MESSAGE_DROPPED(
        f"{chat_format.name} silently drops the {what} of function_{number} in {chat.shape}, so the model repeats the "
        "call or answers without it.",
        subjects=[f"{chat_format.label}: {each.shape}" for each in faulty],
        at=chat_format.place(witness),
        witness=witness,
    )


def _crashes(support: ToolSupport) -> Iterator[Finding]:
    chat_format = support.format
    # A shape that fails in its simplest case fails in all, so only that case is named.
    chats = [offer.chat for offer in OFFERS] if support.lists_tools else [ONE_TOOL] * chat_format.mentions("tools")
    if support.forms or chat_format.mentions("tool_calls"):
        for form in (False, True):
            chats += [passing(each, form) for each in (VALUES if form in support.forms else [TEXT])]
    if support.forms or (support.lists_tools and not chat_format.accidents([support.lone_call])):
        chats += support.rounds
    if not (accidents := chat_format.accidents(chats)):
        return
    chat, why = next((each for each in accidents if each[1].cause in STUCK), accidents[0])
    shapes = list(dict.fromkeys(each.shape for each, _ in accidents))
    basic = chat_format.accidents([ONE_TOOL, passing(TEXT, False), support.lone_result])
    witness = chat_format.proof(chat)
    yield RENDER_FAILS(
        f"{chat_format.name} fails on {listed(shapes)}, so such a request gets no answer: {why}",
        severity=Severity.ERROR if why.cause in STUCK else Severity.WARNING,
        subjects=[f"{chat_format.label}: {shape}" for shape in shapes],
        follows=[causes.template_raises(each.cause for _, each in basic)] if basic else [],
        at=chat_format.place(witness),
        witness=witness,
    )
