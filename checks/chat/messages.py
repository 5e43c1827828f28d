"""Whether a template takes each conversation, and writes each of its messages once and in order."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tokaudit import Cause, Failure, Finding, Kind, Severity, Template, Use, listed
from tokaudit.catalog import causes
from tokaudit.facts.chat.format import STUCK, Format, Span
from tokaudit.facts.chat.parts import Fate, PartsOutcome
from tokaudit.facts.chat.samples import MORE_SYSTEM, PLAIN, family, is_prompted, position
from tokaudit_corpora.chats import Chat, call, calling, chat, result, said, tool, user

from .parts import writer

SHAPES = {
    "system": "a conversation with a system message",
    "tools": "a conversation with tools",
    "reasoning": "a message with reasoning_content",
    "parts": "content that is a list of parts",
    "repeated-role": "two user messages in a row",
    "two-systems": "two system messages in a row",
    "second-system": "a second system message after the first turn",
    "late-system": "a system message after the first turn",
    "long-message": "a long message",
    "long-history": "a long conversation",
    "corpus": "a conversation of your corpus",
}

RENDER_FAILS = Kind(
    "render-fails",
    Severity.ERROR,
    "The template raises by accident, or hangs, on a conversation, so such a request gets no answer.",
    "Mend what the error names. If the model cannot take such input, say so with raise_exception.",
    detail="An error on a plain conversation, and for any hang. A warning for a named template, for a conversation "
    "of your corpus, for tools, reasoning or further system messages that it means to handle, and for a template "
    "alone that works once it is given tools or documents.",
)
REFUSES_ALL = Kind(
    "refuses-all",
    Severity.WARNING,
    "The template refuses every plain conversation, so chat clients cannot use the model.",
    "Correct the condition before raise_exception, so that one user message is accepted.",
)
MESSAGE_DROPPED = Kind(
    "message-dropped",
    Severity.ERROR,
    "The template silently drops or alters a message, so the model never sees what was sent.",
    "Write every message as it was given, or refuse what the model cannot take with raise_exception.",
    detail="An error where a plain conversation loses a user's or an assistant's text. A warning for system messages, "
    "be they later ones or overwritten by later ones, and for tools, parts and repeated roles. "
    "A note for tool results where the template knows no tools. A model that "
    "transcribes is meant to drop text.",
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
KINDS = (RENDER_FAILS, REFUSES_ALL, MESSAGE_DROPPED, MESSAGE_REPEATED, MESSAGE_ORDER)


_MEANS_TO_HANDLE = {
    "tools": ("tools", "tool_calls"),
    "reasoning": ("reasoning_content",),
    **dict.fromkeys(MORE_SYSTEM, ("system",)),
}
_CONTENT = r"\bcontent\b"
_OVERWRITTEN = "the first of two system messages"


class Loss(NamedTuple):
    severity: Severity
    what: str
    chat: Chat
    gap: Span
    about: str
    """A pattern for the template's line that should have written it."""


def described(probe: Chat) -> str:
    return SHAPES.get(family(probe), "a plain conversation")


def _hazards(template: Template | None, why: Failure) -> list[Cause]:
    """What a review of the template finds behind this failure."""
    if template and why.cause == "SecurityError":
        return [causes.template_reaches_internals(template.source)]
    return [causes.template_never_ends(template.source)] if template and why.cause in STUCK else []


def failures(chat_format: Format) -> Iterator[Finding]:
    rows = chat_format.samples.rows
    failed = [(probe, why) for probe, why in rows if isinstance(why, Failure) and why.kind != "untried"]
    accidents = [
        (severity, probe, why)
        for probe, why in failed
        if not chat_format.refuses(why) and (severity := _accident(chat_format, probe, why))
    ]
    if accidents:
        severity, probe, why = max(accidents, key=lambda accident: accident[0].rank)
        fix = RENDER_FAILS.remedy
        if probe.shape in PLAIN and why.cause not in STUCK and _takes_inputs_for_granted(chat_format):
            inputs = listed(chat_format.inputs)
            fix = f"Let it work without {inputs}, or ship it as a named template beside a default one."
        yield RENDER_FAILS(
            f"{chat_format.name} fails on {described(probe)}, so such a request gets no answer: {why}",
            fix=fix,
            severity=severity,
            subjects=[f"{chat_format.label}: {family(probe)}" for _, probe, _ in accidents],
            affects=None if why.cause in STUCK else Use.CHAT,
            stands_at=[causes.template_raises(each.cause for _, _, each in accidents)],
            follows=_hazards(chat_format.template, why),
            witness=(proof := chat_format.proof(probe)),
            at=chat_format.place(proof),
        )
    elif failed and not any(probe.shape in PLAIN for probe, _ in chat_format.samples.rendered):
        probe, why = failed[0]
        yield REFUSES_ALL(
            f"{chat_format.name} refuses every plain conversation, so chat clients cannot use the model: {why}",
            subjects=[chat_format.label],
            witness=(proof := chat_format.proof(probe)),
            at=chat_format.place(proof),
        )


def _accident(chat_format: Format, probe: Chat, why: Failure) -> Severity | None:
    """How bad a failure is that nobody intended; None for a shape that the template never meant to support."""
    if why.cause in STUCK:
        return Severity.ERROR
    if probe.shape in PLAIN:
        is_default = chat_format.label == "default" and not _takes_inputs_for_granted(chat_format)
        return Severity.ERROR if is_default else Severity.WARNING
    if family(probe) == "corpus":
        return Severity.WARNING
    return Severity.WARNING if any(map(chat_format.mentions, _MEANS_TO_HANDLE.get(probe.shape, ()))) else None


def _takes_inputs_for_granted(chat_format: Format) -> bool:
    """Whether a template alone may be a named one: nothing shows there that it has to serve plain chat."""
    first, text = chat_format.samples.rows[0]
    if chat_format.tokenizer.traits.encodes or isinstance(text, str):
        return False
    return chat_format.text(first.using(**chat_format.inputs)) is not None


def dropped(chat_format: Format, parts: Sequence[PartsOutcome]) -> Iterator[Finding]:
    if Use.TRANSCRIBE in chat_format.audit.uses:
        return
    losses = [loss for probe, text in chat_format.samples.rendered for loss in _lost_messages(chat_format, probe, text)]
    losses += _lost_calls(chat_format)
    gone = [each for each in parts if each.fate is Fate.LOST]
    losses += [Loss(Severity.WARNING, "text parts", each.chat, each.mark or (0, 0), _CONTENT) for each in gone]
    if not losses:
        return
    worst = max(losses, key=lambda loss: loss.severity.rank)
    lost = list(dict.fromkeys(loss.what for loss in losses if loss.severity is worst.severity))
    if "system messages" in lost and _OVERWRITTEN in lost:
        lost.remove(_OVERWRITTEN)
    if worst.severity is Severity.NOTE:
        message = f"The template silently drops {listed(lost)}, which it has no branch for."
    else:
        message = f"{chat_format.name} silently drops or alters {listed(lost)}, so the model never sees what was sent."
        shape = worst.chat.shape if " " in worst.chat.shape else described(worst.chat)
        in_training = worst.what == "system messages" and worst.chat.messages[-1]["role"] == "assistant"
        message += f" It shows on {shape}{' that ends with an answer' if in_training else ''}."
    proof = chat_format.proof(worst.chat, worst.gap, about=worst.about)
    if worst.what == "text parts":
        proof = replace(proof, source_line=writer(chat_format, gone[0]) or proof.source_line)
    yield MESSAGE_DROPPED(
        message,
        severity=worst.severity,
        subjects=[f"{chat_format.label}: {what}" for what in lost],
        witness=proof,
        at=chat_format.place(proof),
    )


def _lost_messages(chat_format: Format, probe: Chat, text: str) -> Iterator[Loss]:
    missing = list(_missing(probe, text))
    for index, at in missing:
        role = probe.messages[index]["role"]
        about = rf"""['"]{role}['"]""" if role.isalpha() and chat_format.mentions(role) else r"\bmessages\b"
        if harm := _harm(chat_format, probe, index, dict(missing)):
            yield Loss(*harm, probe, (at, at), about)
    if probe.shape == "tools" and is_prompted(probe) and chat_format.mentions("tools"):
        function = probe.keywords["tools"][0]["function"]
        if function["name"] not in text and function["description"] not in text:
            yield Loss(Severity.WARNING, "tool definitions", probe, (0, 0), r"\btools\b")


def _missing(probe: Chat, text: str) -> Iterator[tuple[int, int]]:
    """For each text that is not there, the index of its message and where it was due."""
    kept_until = 0
    for index, message in enumerate(probe.messages):
        # Many formats have no room for text beside a call, and many trim.
        for each in map(str.strip, [] if message.get("tool_calls") else said(message)):
            if (start := position(each, text)) < 0:
                yield index, kept_until
            else:
                kept_until = min(start + len(each), len(text))


def _harm(chat_format: Format, probe: Chat, index: int, missing: Container[int]) -> tuple[Severity, str] | None:
    """How bad it is that this message is lost, and what to call it."""
    role = probe.messages[index]["role"]
    if role == "tool":
        knows_tools = chat_format.mentions("tool") or chat_format.mentions("tool_calls")
        return Severity.WARNING if knows_tools else Severity.NOTE, "tool results"
    if role == "system" and index:
        return Severity.WARNING, "later system messages"
    if role == "system" and max(at for at, each in enumerate(probe.messages) if each["role"] == role) not in missing:
        return Severity.WARNING, _OVERWRITTEN
    if probe.shape == "parts":  # Parts are judged role by role.
        return None
    is_plain = probe.shape in PLAIN and chat_format.label == "default" and role != "system"
    return Severity.ERROR if is_plain else Severity.WARNING, f"{role} messages"


def _lost_calls(chat_format: Format) -> Iterator[Loss]:
    """A lone call that leaves no trace. One that arrives in part is for `tool-calling`."""
    if not (chat_format.gets_tools and chat_format.mentions("tool_calls")):
        return
    asked = chat_format.given(chat("a tool call", user(), tools=[tool()]))
    calls = [asked.then(calling(call(), content=content)) for content in ("", "remark_1", None)]
    before, answered, *_ = chat_format.render(list(map(chat_format.fitted, [asked, calls[0].then(result()), *calls])))
    # A template that refuses a result, and reads no tools, has said that it has no tool support.
    unsupported = isinstance(answered, Failure) and chat_format.refuses(answered) and not chat_format.mentions("tools")
    if unsupported or isinstance(before, Failure):
        return
    for probe, text in chat_format.accepted(calls):
        if "question_1" in text and "value_1" not in text and text.count("function_1") <= before.count("function_1"):
            at = text.index("question_1") + len("question_1")
            yield Loss(Severity.WARNING, "tool calls", probe, (at, at), r"\btool_calls\b")


def disordered(chat_format: Format) -> Iterator[Finding]:
    for probe, text in chat_format.samples.rendered:
        if probe.shape not in PLAIN or probe.shape == "single":  # "Hi" may well be in the template's own words.
            continue
        texts = [said(each)[0] for each in probe.messages if each["role"] != "system"]
        places = [position(each, text) for each in texts]
        if repeated := [each for each in probe.messages if text.count(said(each)[0]) > 1]:
            kind, what = MESSAGE_REPEATED, f"writes the same {repeated[0]['role']} message more than once"
            stray = said(repeated[0])[0]
        elif -1 not in places and places != sorted(places):
            kind, what = MESSAGE_ORDER, "changes the order of the messages"
            stray = next(each for each, at, due in zip(texts, places, sorted(places), strict=True) if at != due)
        else:
            continue
        yield kind(
            f"{chat_format.name} {what}, so the model reads another conversation than was sent.",
            subjects=[chat_format.label],
            witness=(proof := chat_format.proof(probe, stray, about=_CONTENT)),
            at=chat_format.place(proof),
        )
        return
