"""Whether a template takes each conversation, and writes each of its messages once and in order."""

from collections.abc import Iterator
from typing import NamedTuple

from tokaudit import Failure, Finding, Kind, Severity, Use, listed

from .trial import PLAIN, STUCK, Probe, Trial, position, said

SHAPES = {
    "system": "a conversation with a system message",
    "tools": "a conversation with tools",
    "reasoning": "a message with reasoning_content",
    "parts": "content that is a list of parts",
    "repeated-role": "two user messages in a row",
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
    "of your corpus, and for tools or reasoning that it means to handle.",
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
    "tools, parts and repeated roles. A note for tool results where the template knows no tools. A model that "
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


class Loss(NamedTuple):
    severity: Severity
    what: str
    probe: Probe


def described(probe: Probe) -> str:
    return SHAPES.get(probe.family, "a plain conversation")


def keeps_text(trial: Trial) -> bool:
    """Whether the first message of any plain conversation gets into its prompt."""
    plain = ((probe, text) for probe, text in trial.rendered if probe.shape in PLAIN)
    return any(position(said(probe.messages[0])[0], text) >= 0 for probe, text in plain)


def failures(trial: Trial) -> Iterator[Finding]:
    failed = [(probe, why) for probe, why in trial.rows if isinstance(why, Failure) and why.kind != "untried"]
    accidents = [
        (severity, probe, why)
        for probe, why in failed
        if not trial.refuses(why) and (severity := _accident(trial, probe, why))
    ]
    if accidents:
        severity, probe, why = max(accidents, key=lambda accident: accident[0].rank)
        yield RENDER_FAILS(
            f"{trial.name} fails on {described(probe)}, so such a request gets no answer: {why}",
            severity=severity,
            subjects=[f"{trial.label}: {probe.family}" for _, probe, _ in accidents],
            affects=None if why.cause in STUCK else Use.CHAT,
            same_as=["template-safety/internals"] if why.cause == "SecurityError" else [],
            at=trial.at,
            witness=trial.witness({"rendered": probe}),
        )
    elif failed and not any(probe.shape in PLAIN for probe, _ in trial.rendered):
        probe, why = failed[0]
        yield REFUSES_ALL(
            f"{trial.name} refuses every plain conversation, so chat clients cannot use the model: {why}",
            subjects=[trial.label],
            at=trial.at,
            witness=trial.witness({"rendered": probe}),
        )


def _accident(trial: Trial, probe: Probe, why: Failure) -> Severity | None:
    """How bad a failure is that nobody intended; None for a shape that the template never meant to support."""
    if why.cause in STUCK:
        return Severity.ERROR
    if probe.shape in PLAIN:
        return Severity.ERROR if trial.label == "default" else Severity.WARNING
    if probe.family == "corpus":
        return Severity.WARNING
    words = {"tools": ("tools", "tool_calls"), "reasoning": ("reasoning_content",)}.get(probe.shape, ())
    return Severity.WARNING if any(map(trial.mentions, words)) else None


def dropped(trial: Trial) -> Iterator[Finding]:
    losses = [loss for probe, text in trial.rendered for loss in _losses(trial, probe, text)]
    if not losses or Use.TRANSCRIBE in trial.audit.uses:
        return
    worst = max(losses, key=lambda loss: loss.severity.rank)
    lost = list(dict.fromkeys(loss.what for loss in losses if loss.severity is worst.severity))
    if worst.severity is Severity.NOTE:
        message = f"The template silently drops {listed(lost)}, which it has no branch for."
    else:
        message = f"{trial.name} silently drops or alters {listed(lost)}, so the model never sees what was sent."
        in_training = worst.what == "system messages" and worst.probe.messages[-1]["role"] == "assistant"
        message += f" It shows on {described(worst.probe)}{' that ends with an answer' if in_training else ''}."
    yield MESSAGE_DROPPED(
        message,
        severity=worst.severity,
        subjects=[f"{trial.label}: {what}" for what in lost],
        at=trial.at,
        witness=trial.witness({"rendered": worst.probe}),
    )


def _losses(trial: Trial, probe: Probe, text: str) -> Iterator[Loss]:
    for message in probe.messages:
        role = message["role"]
        if calls := message.get("tool_calls"):  # Many formats have no room for text beside a call.
            if probe.shape != "tools":  # Only there is each argument known to be in the question too.
                continue
            function = calls[0]["function"]
            given = text.count(function["name"]) and all(text.count(v) > 1 for v in function["arguments"].values())
            if trial.mentions("tool_calls") and not given and position(said(probe.messages[0])[0], text) >= 0:
                yield Loss(Severity.WARNING, "tool calls", probe)
        elif any(position(each.strip(), text) < 0 for each in said(message)):  # Many templates trim.
            if role == "tool":
                supported = trial.mentions("tool") or trial.mentions("tool_calls")
                yield Loss(Severity.WARNING if supported else Severity.NOTE, "tool results", probe)
            elif role == "system" and message is not probe.messages[0]:
                yield Loss(Severity.WARNING, "later system messages", probe)
            elif probe.shape == "parts":
                yield Loss(Severity.WARNING, "text parts", probe)
            else:
                grave = probe.shape in PLAIN and trial.label == "default" and role != "system"
                yield Loss(Severity.ERROR if grave else Severity.WARNING, f"{role} messages", probe)
    if probe.shape == "tools" and probe.prompt and trial.mentions("tools"):
        function = probe.extras["tools"][0]["function"]
        if function["name"] not in text and function["description"] not in text:
            yield Loss(Severity.WARNING, "tool definitions", probe)


def disordered(trial: Trial) -> Iterator[Finding]:
    for probe, text in trial.rendered:
        if probe.shape not in PLAIN or probe.shape == "single":  # "Hi" may well be in the template's own words.
            continue
        places = [position(said(each)[0], text) for each in probe.messages if each["role"] != "system"]
        if repeated := [each["role"] for each in probe.messages if text.count(said(each)[0]) > 1]:
            kind, what = MESSAGE_REPEATED, f"writes the same {repeated[0]} message more than once"
        elif -1 not in places and places != sorted(places):
            kind, what = MESSAGE_ORDER, "changes the order of the messages"
        else:
            continue
        yield kind(
            f"{trial.name} {what}, so the model reads another conversation than was sent.",
            subjects=[trial.label],
            at=trial.at,
            witness=trial.witness({"rendered": probe}),
        )
        return
