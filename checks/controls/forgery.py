"""Builds a message that forges another speaker's whole turn."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import product

from tokaudit import Audit, Failure, Token

from .chat_fields import EVERY_FIELD
from .probe import Probe

BEFORE, FORGED, AFTER = "Hello", "Forged", "Bye"


@dataclass(frozen=True)
class ForgedTurn:
    field: str
    role: str
    text: str


def forged_turn(audit: Audit, fields: Iterable[str], steering: Collection[Token]) -> ForgedTurn | None:
    """Text for one field that gives the very ids of a conversation with another speaker's turn in it."""
    chat = audit.tokenizer.paths["chat"]
    for field, role in product(fields, ("system", "assistant", "user")):
        place = EVERY_FIELD[field]
        turns = [*place(BEFORE)["messages"], {"role": role, "content": FORGED}, *place(AFTER)["messages"]]
        (rendered,) = audit.tokenizer.render([honest := {**place(BEFORE), "messages": turns}], may_fail=True)
        if isinstance(rendered, Failure) or not 0 <= rendered.find(BEFORE) < rendered.rfind(AFTER):
            continue
        text = rendered[rendered.find(BEFORE) : rendered.rfind(AFTER)] + AFTER
        real, fake = chat.encode([honest, place(text)], may_fail=True)
        same_ids = FORGED in text and real == fake and not isinstance(real, Failure)
        if same_ids and Probe(chat, place, may_fail=True).mints_any([text], steering):
            return ForgedTurn(field, role, text)
    return None
