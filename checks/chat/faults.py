"""Holds a format to the laws on each of its requests, and keeps the simplest request for each cause."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tokaudit import Cause, Finding, Kind, Severity, listed
from tokaudit.facts.chat.format import Format, Span
from tokaudit.facts.chat.leaves import Leaf
from tokaudit.facts.chat.proofs import relabelled
from tokaudit_corpora.chats import Chat
from tokaudit_corpora.requests import Request


class Rendered(NamedTuple):
    """A request that the format took."""

    format: Format
    request: Request
    text: str
    leaves: Sequence[Leaf]


@dataclass(frozen=True)
class Fault:
    """One request that breaks one law."""

    kind: Kind | None
    """None where it is no defect of this format, and only explains the same on longer requests."""
    request: Request
    cause: str
    says: str = ""
    """What follows the template's name. `{}` stands for the subjects that share these words."""
    subject: str = ""
    """By default the request's shape."""
    severity: Severity = Severity.WARNING
    mark: Span | None = None
    about: str = ""
    """A pattern for the template's line, where it wrote nothing to mark."""
    beside: tuple[str, Chat] | None = None
    """Another request to show, under a label."""
    label: str = "rendered"
    """That of its own rendering."""
    error: str = ""
    fix: str = ""
    stands_at: tuple[Cause, ...] = ()
    follows: tuple[Cause, ...] = ()


Law = Callable[[Rendered], Iterable[Fault]]


def simplest(faults: Iterable[Fault]) -> list[Fault]:
    """Those that no earlier one explains: one with the same cause, on a request that is a part of theirs."""
    kept: list[Fault] = []
    for fault in faults:
        alike = (each for each in kept if each.cause == fault.cause)
        if not any(each.request.is_part_of(fault.request) and _covers(each, fault) for each in alike):
            kept.append(fault)
    return kept


def _covers(one: Fault, other: Fault) -> bool:
    return one.severity.rank >= other.severity.rank or one.kind is None


def findings(chat_format: Format, faults: Sequence[Fault], kinds: Sequence[Kind]) -> Iterator[Finding]:
    """One for each of these kinds that has a fault, shown on the simplest of its gravest."""
    for kind in kinds:
        if own := [each for each in faults if each.kind is kind]:
            level = max((each.severity for each in own), key=lambda each: each.rank)
            yield _finding(chat_format, kind, [each for each in own if each.severity is level])


def _finding(chat_format: Format, kind: Kind, faults: Sequence[Fault]) -> Finding:
    first, chat = faults[0], faults[0].request.chat
    subjects = [each.subject or each.request.chat.shape for each in faults]
    named = dict.fromkeys(name for name, each in zip(subjects, faults, strict=True) if each.says == first.says)
    message = f"{chat_format.name} {first.says.replace('{}', listed(named))}"
    message += f": {first.error}" if first.error else "." * (message[-1] != ".")
    if chat.shape not in message and not first.error:
        message += f" It shows on {chat.shape}."
    if others := dict.fromkeys(each.request.chat.shape for each in faults if each.says != first.says):
        message = f"{message.rstrip('.')}. It goes wrong on {listed(others)} too."
    witness = chat_format.proof(chat, first.mark, *filter(None, [first.beside]), about=first.about)
    witness = relabelled(witness, first.label)
    found = kind(
        message,
        fix=first.fix,
        severity=first.severity,
        subjects=[f"{chat_format.label}: {subject}" for subject in subjects],
        at=chat_format.place(witness),
        witness=witness,
        stands_at=[cause for each in faults for cause in each.stands_at],
    )
    return replace(found, follows=first.follows)
