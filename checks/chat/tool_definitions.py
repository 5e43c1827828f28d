"""Whether the prompt tells the model all that it needs to call a tool."""

from collections.abc import Iterator

from tokaudit import Finding, Kind, Severity, Use, listed
from tokaudit.facts.chat.format import Format

from .tool_probes import OFFERS, Offer

DEFINITION_LOST = Kind(
    "definition-lost",
    Severity.WARNING,
    "Part of a tool's name, description or schema never reaches the prompt, so the model guesses its arguments.",
    "Write what the template has no branch for as it was given, with `| tojson`, or refuse it with raise_exception.",
    detail="Pydantic and MCP servers send `$ref` for each nested model and `anyOf` for each optional field. A format "
    "may spell a type as it likes, but two types must not give the same prompt.",
    affects=Use.CHAT,
)


def lost_definitions(chat_format: Format) -> Iterator[Finding]:
    chat_format.accepted(each for offer in OFFERS for each in (offer.chat, offer.unlike) if each)  # In one batch.
    if not (losses := [(offer, what) for offer in OFFERS if (what := _loss(chat_format, offer))]):
        return
    offer, what = losses[0]
    others = [("with another type", chat_format.fitted(offer.unlike))] if offer.unlike else []
    shown = chat_format.fitted(offer.chat)
    text = chat_format.text(shown) or ""
    near = next((each for each in ("field_1", "function_1") if each in text), "")
    place = text.find(near) + len(near)
    witness = chat_format.proof(shown, (place, place), *others, about=offer.about)
    shapes = [offer.chat.shape for offer, _ in losses]
    yield DEFINITION_LOST(
        f"{chat_format.name} leaves part of a tool's schema out of the prompt, so the model has to guess how to call "
        f"it. It loses {listed(shapes)}. In the case shown, {what}.",
        subjects=[f"{chat_format.label}: {shape}" for shape in shapes],
        at=chat_format.place(witness),
        witness=witness,
    )


def _loss(chat_format: Format, offer: Offer) -> str | None:
    if (text := chat_format.text(offer.chat)) is None:
        return None
    if missing := [each for each in offer.needs if each not in text]:
        return f"{missing[0]} is missing"
    return "an integer and a string look the same" if offer.unlike and text == chat_format.text(offer.unlike) else None
