"""What becomes of text that is sent as a list of parts, in each role."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from tokaudit import Failure, Finding, Kind, Severity, listed
from tokaudit_corpora.chats import EXCHANGE, MEDIA, QUESTION, WITH_SYSTEM, Chat, said, text_part, tool_rounds

from .formats import Format, Span
from .trial import RenderedChats

_BOTH_WAYS = (
    "Take both a string and a list of parts in every role. In Jinja: {% if content is string %}{{ content }}"
    "{% else %}{% for part in content %}{{ part.text }}{% endfor %}{% endif %}"
)
_REPR = re.compile(r"\[?\{'type': 'text', 'text': '\w+'\}\]?")
_SECOND = "sequel_1"

NEEDS_PARTS = Kind(
    "needs-parts",
    Severity.WARNING,
    "The template takes content only as a list of parts, so a message that is a plain string is lost or fails.",
    "Add a branch for content that is a string. "
    "In Jinja: {% if message['content'] is string %}{{ message['content'] }}{% else %}…",
    detail="A note for a processor's template, or one that handles media, since processors are sent parts.",
)
PARTS_AS_REPR = Kind(
    "parts-as-repr",
    Severity.WARNING,
    "Content parts are printed as a Python list, so the model reads brackets and keys around the text.",
    _BOTH_WAYS,
    detail="A warning where a user's parts render well and another role's do not. A note where a user's are printed "
    "so too, as is usual for text models: servers join the parts for such a template.",
)
PARTS_FAIL = Kind(
    "parts-fail",
    Severity.WARNING,
    "The template takes a user's content parts and crashes on another role's, so such a request gets no answer.",
    _BOTH_WAYS,
    detail="A template that fails on a user's parts too, or refuses parts with `raise_exception`, is not at fault.",
)
KINDS = (NEEDS_PARTS, PARTS_AS_REPR, PARTS_FAIL)


class Fate(Enum):
    KEPT = auto()
    AS_REPR = auto()
    LOST = auto()
    CRASHED = auto()


class Outcome(NamedTuple):
    role: str
    fate: Fate
    control: Chat
    """The conversation in a form that keeps this role's text."""
    chat: Chat
    mark: Span | None = None


def outcomes(trial: RenderedChats) -> list[Outcome]:
    """For each role, its parts' worst fate. None is given where the template refuses them, or fails on text too."""
    chat_format = trial.format
    chats = {"user": QUESTION, "system": WITH_SYSTEM.first(2), "assistant": EXCHANGE}
    if trial.gets_tools and (chat_format.mentions("tool") or chat_format.mentions("tool_calls")):
        chats["tool"] = tool_rounds()[1]
    probes = {role: _probes(chat_format.fitted(trial.given(chat)), role) for role, chat in chats.items()}
    chat_format.render([each for three in probes.values() for each in three])
    found = []
    for role, (control, *in_parts) in probes.items():
        tried = [outcome for each in in_parts if (outcome := _outcome(chat_format, role, control, each))]
        found += sorted(tried, key=lambda outcome: outcome.fate is Fate.KEPT)[:1]
    return found


def takes_parts(found: Sequence[Outcome]) -> bool:
    return any(each.role == "user" and each.fate is Fate.KEPT for each in found)


def writer(chat_format: Format, outcome: Outcome) -> tuple[int, str] | None:
    """The line that writes this role's text where it is kept."""
    return chat_format.proof(outcome.control, _texts(outcome.chat, outcome.role)[0]).source_line


def mishandled(trial: RenderedChats, found: Sequence[Outcome]) -> Iterator[Finding]:
    chat_format, means_to = trial.format, takes_parts(found)
    if chat_format.needs_parts:
        yield _needs_parts(chat_format)
    if printed := [each for each in found if each.fate is Fate.AS_REPR]:
        if means_to:
            message = (
                f"{chat_format.name} takes a user's content parts, but prints those of {_messages(printed)} as a "
                "Python list, so the model reads brackets and keys around the text."
            )
            yield _finding(chat_format, PARTS_AS_REPR, message, Severity.WARNING, printed)
        elif printed[0].role == "user":
            message = "Content parts are printed as a Python list, so callers have to join them into a string first."
            yield _finding(chat_format, PARTS_AS_REPR, message, Severity.NOTE, printed[:1])
    if means_to and (crashed := [each for each in found if each.fate is Fate.CRASHED]):
        (why,) = chat_format.render([crashed[0].chat])
        message = (
            f"{chat_format.name} takes a user's content parts, but crashes on those of {_messages(crashed)}, "
            f"so such a request gets no answer: {why}"
        )
        yield _finding(chat_format, PARTS_FAIL, message, Severity.WARNING, crashed)


def _probes(chat: Chat, role: str) -> tuple[Chat, Chat, Chat]:
    """The conversation as the template likes it, and with this role's content as one part and as two."""
    one = replace(chat.in_parts(role), shape=f"a list of parts in the {role} message")
    two = tuple(
        {**each, "content": [*each["content"], text_part(_SECOND)]} if each["role"] == role else each
        for each in one.messages
    )
    return chat, one, replace(one, shape=f"two text parts in the {role} message", messages=two)


def _outcome(chat_format: Format, role: str, control: Chat, chat: Chat) -> Outcome | None:
    usual, text = chat_format.render([control, chat])
    words = _texts(chat, role)
    if isinstance(usual, Failure) or words[0] not in usual:
        return None
    if isinstance(text, Failure):
        return Outcome(role, Fate.CRASHED, control, chat) if chat_format.accidents([chat]) else None
    if printed := next((each for each in _REPR.finditer(text) if words[0] in each[0]), None):
        return Outcome(role, Fate.AS_REPR, control, chat, printed.span())
    if all(word in text for word in words):
        return Outcome(role, Fate.KEPT, control, chat)
    at = text.index(words[0]) + len(words[0]) if words[0] in text else min(usual.index(words[0]), len(text))
    return Outcome(role, Fate.LOST, control, chat, (at, at))


def _texts(chat: Chat, role: str) -> list[str]:
    return [text for each in chat.messages if each["role"] == role for text in said(each)]


def _messages(found: Sequence[Outcome]) -> str:
    return listed("tool results" if each.role == "tool" else f"{each.role} messages" for each in found)


def _finding(chat_format: Format, kind: Kind, message: str, severity: Severity, found: Sequence[Outcome]) -> Finding:
    return kind(
        message,
        severity=severity,
        subjects=[f"{chat_format.label}: {each.role}" for each in found],
        witness=(proof := chat_format.proof(found[0].chat, found[0].mark, about=r"\bcontent\b")),
        at=chat_format.place(proof),
    )


def _needs_parts(chat_format: Format) -> Finding:
    template = chat_format.template
    by_design = template and (template.used_by == ("processor",) or any(map(chat_format.mentions, MEDIA)))
    as_text, as_parts = chat_format.render([QUESTION, QUESTION.in_parts()])
    at = min(str(as_parts).index("question_1"), len(as_text)) if isinstance(as_text, str) else None
    proof = chat_format.proof(QUESTION, None if at is None else (at, at), about=r"\bcontent\b")
    harm = "so a message that is a plain string is lost or fails"
    return NEEDS_PARTS(
        f"Content has to be a list of parts, as processors send it, {harm}."
        if by_design
        else f"{chat_format.name} takes content only as a list of parts, {harm}.",
        severity=Severity.NOTE if by_design else Severity.WARNING,
        subjects=[chat_format.label],
        at=chat_format.place(proof),
        witness=proof,
    )
