"""Proofs that set two renderings side by side, and the places that they mark."""

from dataclasses import replace

from tokaudit.core.finding import Witness
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.format import Format, Span
from tokaudit.programs.probing.witnesses import script

_SHOWN = 30


def relabelled(proof: Witness, label: str) -> Witness:
    """With another label for its first rendering."""
    names = {"rendered": label}
    return replace(
        proof,
        decoded={names.get(name, name): text for name, text in proof.decoded.items()},
        errors={names.get(name, name): text for name, text in proof.errors.items()},
        marks={names.get(name, name): span for name, span in proof.marks.items()},
        script=proof.script.replace("print('rendered', ", f"print({label!r}, "),
    )


def joined(chat_format: Format, proof: Witness, other: Witness) -> Witness:
    """A proof, and then what another template or engine makes of its conversation, whose line goes first."""
    return replace(
        proof,
        decoded={**proof.decoded, **other.decoded},
        errors={**proof.errors, **other.errors},
        marks={**proof.marks, **other.marks},
        source_line=other.source_line or proof.source_line,
        script=proof.script + "\n" + other.script.removeprefix(script([chat_format.tokenizer])).lstrip("\n"),
    )


def parting(chat_format: Format, text: str, other: str, start: int | None = None) -> Span:
    """Where `text` leaves `other`, or from `start`: the whole marker there, or else the text up to the next one."""
    start = shared_length(text, other) if start is None else start
    tag = next((tag for tag in chat_format.tags(text) if tag.end() > start), None)
    if tag and tag.start() <= start:
        return tag.span()
    return start, min(tag.start() if tag else len(text), start + _SHOWN)
