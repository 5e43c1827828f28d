"""Nothing is lost: every leaf of a request changes the prompt, once and in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from tokaudit import Failure, Kind, Severity, Use
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.leaves import Leaf
from tokaudit.facts.chat.requests import CORPUS, is_plain
from tokaudit_corpora.requests import OTHER_FORM, REMARK, TOOLS, Request, parts_in

from .faults import Fault, Rendered

MESSAGE_DROPPED = Kind(
    "message-dropped",
    Severity.ERROR,
    "The template silently drops or alters a message, so the model never sees what was sent.",
    "Write every message as it was given, or refuse what the model cannot take with raise_exception.",
    detail="An error where a plain conversation loses a user's or an assistant's text, or a reranker its query or "
    "document. A warning for system messages, tools, calls, parts and repeated roles. A note for tool results where "
    "the template knows no tools. A model that transcribes is meant to drop text.",
)
STEP_DROPPED = Kind(
    "message-dropped",
    Severity.WARNING,
    "One of several calls or results, or the text beside a call, leaves no trace, so the model repeats the call or "
    "answers without it.",
    "Loop over every call and every result, and write a message's text before its calls. If the model makes one call "
    "at a time, refuse more with raise_exception.",
    detail="Where even a lone call or result is lost, `chat-template` reports it.",
    affects=Use.CHAT,
)
DEFINITION_LOST = Kind(
    "definition-lost",
    Severity.WARNING,
    "Part of a tool's name, description or schema never reaches the prompt, so the model guesses its arguments.",
    "Write what the template has no branch for as it was given, with `| tojson`, or refuse it with raise_exception.",
    detail="Pydantic and MCP servers send `$ref` for each nested model and `anyOf` for each optional field. A format "
    "may spell a type as it likes, but two types must not give the same prompt. The template's own words are tried "
    "as the names of parameters.",
    affects=Use.CHAT,
)
ARGUMENTS_DROPPED = Kind(
    "arguments-dropped",
    Severity.WARNING,
    "A call is written without some of its arguments, so the model reads another call than it made.",
    "Write every argument, of any type and also when it is false or empty. Refuse a form that the template cannot "
    "write with raise_exception.",
    affects=Use.CHAT,
)
MESSAGE_REPEATED = Kind(
    "message-repeated",
    Severity.WARNING,
    "The template writes a message twice, so the model reads another conversation than was sent.",
    "Write each message once, in the order given.",
)
MESSAGE_ORDER = Kind(
    "message-order",
    Severity.WARNING,
    "The template writes a message out of turn, so the model reads another conversation than was sent.",
    "Write each message once, in the order given.",
)

_DROPS = "silently drops or alters {}, so the model never sees what was sent"
_DROPS_STEP = "silently drops %s in {}, so the model reads another history than it made"
_DROPS_REMARK = "silently drops what an assistant says beside a call, so the model reads another history than it made"
_DROPS_ARGUMENT = "silently drops part of a call, so the model reads another call than it made. It shows on {}"
_DROPS_SCHEMA = (
    "leaves part of a tool's schema out of the prompt, so the model has to guess how to call it. It loses {}"
)
_OF_ONE_TOOL = {
    "function": "a tool's name",
    "purpose": "a tool's description",
    "field": "a parameter's name",
    "hint": "a parameter's description",
}
_SIMPLEST = {"user": "u", "system": "su", "assistant": "ua", "tool": "uact"}
"""The turns of the first request that has each role."""


def lost_leaves(rendered: Rendered) -> Iterator[Fault]:
    chat_format, request, text, leaves = rendered
    if Use.TRANSCRIBE in chat_format.audit.uses:
        return
    lost, due = {}, 0
    for leaf in leaves:
        if not _is_written(rendered, leaf):
            lost[leaf] = (due, due)
        elif leaf.part in ("text", "argument"):
            due = min(leaf.place(text) + len(leaf.text), len(text))
    faults = []
    for (part, index, _), group in groupby(leaves, _place_in_request):
        whole = list(group)
        if gone := [leaf for leaf in whole if leaf in lost]:
            judge = _lost_text if part == "text" else _lost_call if index >= 0 else _lost_definition
            faults += [replace(each, mark=lost[gone[0]]) for each in judge(rendered, gone, gone == whole)]
    yield from faults
    if not faults and request.unlike and chat_format.as_given(request.unlike) == text and "t" not in request.turns:
        is_call = "c" in request.turns
        kind, says = (ARGUMENTS_DROPPED, _DROPS_ARGUMENT) if is_call else (DEFINITION_LOST, _DROPS_SCHEMA)
        beside, about = ("with another value", request.unlike), r"\barguments\b" if is_call else r"\btype\b"
        is_unlisted = not is_call and not chat_format.tools.lists_tools
        yield Fault(
            None if is_unlisted else kind, request, "value" if is_call else "schema", says, beside=beside, about=about
        )


def _place_in_request(leaf: Leaf) -> tuple[str, int, int]:
    return "call" if leaf.call >= 0 else leaf.part, leaf.message, leaf.call


def _is_written(rendered: Rendered, leaf: Leaf) -> bool:
    """A call's name is in the tool's definition too. Some formats make up ids that hold it, and write only those."""
    chat_format, request, text, _ = rendered
    if leaf.part != "name":
        return leaf.place(text) >= 0
    chat = request.chat
    if chat.messages[leaf.message]["tool_calls"][leaf.call].get("id", "\0") in text:
        return True
    question = chat.first(request.turns.index("u") + 1)
    is_again = text.count(leaf.text) > chat_format.as_given(question.prompted()).count(leaf.text)
    return is_again or (leaf.text in text and _ignores_tools(rendered))


def _ignores_tools(rendered: Rendered) -> bool:
    """Whether the prompt is the same without them. Their names prove nothing, since a call has those too."""
    chat = rendered.request.chat
    keywords = {key: value for key, value in chat.keywords.items() if key != "tools"}
    return rendered.format.as_given(replace(chat, keywords=keywords)) == rendered.text


def _lost_text(rendered: Rendered, gone: Sequence[Leaf], _: bool) -> Iterator[Fault]:
    chat_format, request, text, leaves = rendered
    messages, index = request.chat.messages, gone[0].message
    role = messages[index]["role"]
    about = rf"""['"]{role}['"]""" if role.isalpha() and chat_format.reads(role) else r"\bmessages\b"
    fault = Fault(MESSAGE_DROPPED, request, f"lost {role}", _DROPS, about=about)
    if messages[index].get("tool_calls"):
        # A format may take it for reasoning, and cut that once the round is over. A row's own form is not judged.
        is_past = any(each["role"] != "tool" for each in messages[index + 1 :])
        if REMARK in request.traits and not is_past:
            yield replace(fault, kind=STEP_DROPPED, cause="lost remark", says=_DROPS_REMARK)
    elif parts_in(role) in request.traits:
        subject = _in("text parts", request, request.turns == _SIMPLEST[role] and role == "user")
        yield replace(fault, subject=subject, about=r"\bcontent\b")
    elif (
        role == "tool"
        and (request.turns != _SIMPLEST[role] or request.traits - {TOOLS})
        and CORPUS not in request.traits
    ):
        says = _DROPS_STEP % gone[0].text.replace("result_", "the result of function_")
        yield replace(
            fault, kind=STEP_DROPPED if chat_format.tools.knows_results else None, says=says, about=r"\btool\b"
        )
    elif role == "tool" and not chat_format.tools.knows_results:
        says = "silently drops {}, which it has no branch for"
        yield replace(fault, says=says, subject="tool results", severity=Severity.NOTE)
    elif role == "system" and request.turns.count("s") + bool(index) > 1:
        last = max(leaf.message for leaf in leaves if leaf.part == "text" and messages[leaf.message]["role"] == role)
        is_overwritten = not index and all(leaf.place(text) >= 0 for leaf in leaves if leaf.message == last)
        what = "the first of two system messages" if is_overwritten else "later system messages"
        if index or is_overwritten:
            yield replace(fault, cause=f"lost {what}" if index else fault.cause, subject=what)
    else:
        is_grave = is_plain(request) and chat_format.label == "default" and role != "system"
        is_simplest = request.turns == _SIMPLEST.get(role) and not request.traits - {*[TOOLS] * (role == "tool")}
        subject = _in("tool results" if role == "tool" else f"{role} messages", request, is_simplest)
        yield replace(fault, subject=subject, severity=Severity.ERROR if is_grave else Severity.WARNING)


def _in(what: str, request: Request, is_simplest: bool) -> str:
    """A subject that says when it happens, unless that is always."""
    shape = request.chat.shape.replace(" (with ", ", with ").removesuffix(")")
    ending = " and an answer" if shape.startswith("a system message") and "a" in request.turns else ""
    return what if is_simplest else f"{what} (in {shape}{ending})"


def _lost_call(rendered: Rendered, gone: Sequence[Leaf], is_whole: bool) -> Iterator[Fault]:
    chat_format, request = rendered.format, rendered.request
    fault = Fault(ARGUMENTS_DROPPED, request, "value", _DROPS_ARGUMENT, about=r"\barguments\b")
    is_whole = is_whole or len([leaf for leaf in gone if leaf.part == "argument"]) > 1 >= len(request.traits) > 0
    if not chat_format.tools.forms:
        kind = MESSAGE_DROPPED if _means_calls(chat_format) else None
        yield Fault(kind, request, "call", _DROPS, "tool calls", about=r"\btool_calls\b")
    elif is_whole and request.traits & {OTHER_FORM}:
        yield fault
    elif is_whole and request.turns != "uac":
        name = request.chat.messages[gone[0].message]["tool_calls"][gone[0].call]["function"]["name"]
        about = r"tool_calls\W*(\[|first|last)|tool_calls"
        yield Fault(STEP_DROPPED, request, "value", _DROPS_STEP % f"the call of {name}", about=about)
    else:
        yield from (replace(fault, cause="name" if leaf.part == "name" else "value") for leaf in gone)


def _means_calls(chat_format: Format) -> bool:
    """One that refuses a result, and lists no tools, has said that it has no tool support."""
    tools = chat_format.tools
    (answered,) = chat_format.render([chat_format.fitted(chat_format.given(tools.lone_result))])
    refuses = isinstance(answered, Failure) and chat_format.refuses(answered)
    return tools.lists_tools or (chat_format.reads("tool_calls") and not refuses)


def _lost_definition(rendered: Rendered, gone: Sequence[Leaf], is_whole: bool) -> Iterator[Fault]:
    chat_format, request, _, _ = rendered
    is_simplest = request.turns == "u" and request.traits == {TOOLS}
    if is_whole or _ignores_tools(rendered):
        kind = MESSAGE_DROPPED if chat_format.reads("tools") and chat_format.template else None
        yield Fault(kind, request, "tools", _DROPS, _in("tool definitions", request, is_simplest), about=r"\btools\b")
        return
    for leaf in gone:
        stem = leaf.text.rpartition("_")[0]
        subject = _OF_ONE_TOOL[stem] if is_simplest else ""
        about = r"\btools\b" if stem in ("function", "purpose") else "properties"
        yield Fault(DEFINITION_LOST, request, stem, _DROPS_SCHEMA, subject, about=about)


def misplaced_leaves(rendered: Rendered) -> Iterator[Fault]:
    """System messages may be gathered, and a format may put each result after its own call."""
    _, request, text, leaves = rendered
    if CORPUS in request.traits:  # Its texts may repeat, or be the template's own words.
        return
    harm, messages = "so the model reads another conversation than was sent", request.chat.messages
    written = [leaf for leaf in leaves if leaf.part in ("text", "argument") and leaf.text in text]
    for leaf in written:
        if text.count(leaf.text) > 1 and not leaf.text.startswith("key"):
            what = (
                "a call's argument" if leaf.part == "argument" else f"the same {messages[leaf.message]['role']} message"
            )
            says = f"writes {what} more than once in {{}}, {harm}"
            yield Fault(
                MESSAGE_REPEATED, request, f"repeats {what}", says, mark=_span(leaf, text), about=r"\bcontent\b"
            )
            return
    for part in ("text", "argument"):
        row = [leaf for leaf in written if leaf.part == part and messages[leaf.message]["role"] != "system"]
        for one, other in pairwise(row):
            is_ordered = part == "text" or _place_in_request(one) != _place_in_request(other)
            if is_ordered and one.place(text) > other.place(text):
                says = f"changes the order of the messages in {{}}, {harm}"
                yield Fault(MESSAGE_ORDER, request, "order", says, mark=_span(one, text), about=r"\bcontent\b")
                return


def _span(leaf: Leaf, text: str) -> tuple[int, int]:
    return leaf.place(text), leaf.place(text) + len(leaf.text)
