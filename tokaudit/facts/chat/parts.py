"""What becomes of text that is sent as a list of parts, in each role."""

import re
from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from tokaudit.programs.failure import Failure
from tokaudit_corpora.chats import EXCHANGE, QUESTION, WITH_SYSTEM, Chat, text_part, tool_rounds

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

_REPR = re.compile(r"\[?\{'type': 'text', 'text': '\w+'\}\]?")
_SECOND = "sequel_1"


class Fate(Enum):
    KEPT = auto()
    AS_REPR = auto()
    LOST = auto()
    CRASHED = auto()


class PartsOutcome(NamedTuple):
    role: str
    fate: Fate
    control: Chat
    """The conversation in a form that keeps this role's text."""
    chat: Chat
    mark: tuple[int, int] | None = None


def parts_outcomes(chat_format: "Format") -> list[PartsOutcome]:
    """For each role, its parts' worst fate. None is given where the template refuses them, or fails on text too."""
    chats = {"user": QUESTION, "system": WITH_SYSTEM.first(2), "assistant": EXCHANGE}
    if chat_format.gets_tools and (chat_format.mentions("tool") or chat_format.mentions("tool_calls")):
        chats["tool"] = tool_rounds()[1]
    probes = {role: _probes(chat_format.fitted(chat_format.given(chat)), role) for role, chat in chats.items()}
    chat_format.render([each for three in probes.values() for each in three])
    found = []
    for role, (control, *in_parts) in probes.items():
        tried = [outcome for each in in_parts if (outcome := _outcome(chat_format, role, control, each))]
        found += sorted(tried, key=lambda outcome: outcome.fate is Fate.KEPT)[:1]
    return found


def _probes(chat: Chat, role: str) -> tuple[Chat, Chat, Chat]:
    """The conversation as the template likes it, and with this role's content as one part and as two."""
    one = replace(chat.in_parts(role), shape=f"a list of parts in the {role} message")
    two = tuple(
        {**each, "content": [*each["content"], text_part(_SECOND)]} if each["role"] == role else each
        for each in one.messages
    )
    return chat, one, replace(one, shape=f"two text parts in the {role} message", messages=two)


def _outcome(chat_format: "Format", role: str, control: Chat, chat: Chat) -> PartsOutcome | None:
    usual, text = chat_format.render([control, chat])
    words = chat.said_by(role)
    if isinstance(usual, Failure) or words[0] not in usual:
        return None
    if isinstance(text, Failure):
        return PartsOutcome(role, Fate.CRASHED, control, chat) if chat_format.accidents([chat]) else None
    if printed := next((each for each in _REPR.finditer(text) if words[0] in each[0]), None):
        return PartsOutcome(role, Fate.AS_REPR, control, chat, printed.span())
    if all(word in text for word in words):
        return PartsOutcome(role, Fate.KEPT, control, chat)
    at = text.index(words[0]) + len(words[0]) if words[0] in text else min(usual.index(words[0]), len(text))
    return PartsOutcome(role, Fate.LOST, control, chat, (at, at))
