"""Compares ids across releases of transformers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tokaudit import (
    Audit,
    EncodePath,
    Finding,
    Kind,
    Severity,
    Spellings,
    Tokenizer,
    Use,
    Witness,
    counted,
    listed,
    show,
    show_decoded,
)
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.side import Side
from tokaudit.programs.probing.witnesses import joined
from tokaudit_corpora.chats import Chat

from .referee import Referee, Ruling

UNTRAINED = "the model gets input that it was not trained on"
_UNDECIDED = "A warning where the files do not say which release is right."
_PIN = "Require the release of transformers that the model was trained with."

Ruled = tuple[Finding, Ruling]

VERSION_MOVED_IDS = Kind(
    "version-moved-ids",
    Severity.ERROR,
    "A token has another id under this release of transformers, so the model reads the wrong token.",
    _PIN,
    detail=_UNDECIDED,
)
VERSION_DIFFERENT_IDS = Kind(
    "version-different-ids",
    Severity.ERROR,
    "This release of transformers cuts a text into other tokens than another release does.",
    _PIN,
    detail=f"An error on ordinary text or a chat prompt, and a warning on edge text. {_UNDECIDED}",
)
VERSION_FRAMING = Kind(
    "version-framing",
    Severity.ERROR,
    "This release of transformers puts another BOS or EOS around every text than another release does.",
    _PIN,
    detail=_UNDECIDED,
)
VERSION_DIFFERENT_TEXT = Kind(
    "version-different-text",
    Severity.ERROR,
    "This release of transformers decodes ordinary text wrongly, and another release gives it back.",
    "Require a release of transformers that gives the text back.",
    affects=Use.DECODE,
)
KINDS = (VERSION_MOVED_IDS, VERSION_DIFFERENT_IDS, VERSION_FRAMING, VERSION_DIFFERENT_TEXT)


def against_releases(audit: Audit, referee: Referee) -> Iterator[Ruled]:
    """Where the audited release departs from the others."""
    # First a difference on which the files take a side.
    comparisons = [
        Comparison(
            Side(audit, referee.own, referee.release, referee.release),
            Side(audit, other, release, release),
            Allowances(by_piece=True, ties=True, excused=partial(_is_excused, referee, release, is_decided)),
        )
        for is_decided in (True, False)
        for release, other in referee.tokenizers.items()
        if release != referee.release
    ]
    moved = _moved_ids(audit, referee, comparisons)
    different = _different_ids(audit, referee, comparisons)
    if moved and different and different[0].severity is not Severity.ERROR:
        different = None  # Text that spells the moved tokens, or their neighbours.
    framing = next(filter(None, (each.framing() for each in comparisons)), None)
    what = "puts other tokens around a text than"
    yield from filter(None, [moved, different, framing and _finding(audit, referee, VERSION_FRAMING, framing, what)])
    if not (moved or different):
        yield from _different_text(audit, referee, comparisons)


def _is_excused(referee: Referee, other: str, is_decided: bool, aspect: Aspect, given: Any) -> bool:
    if aspect in (Aspect.TEXT, Aspect.STREAM):  # The text itself says who is right.
        return not is_decided
    ruling = referee.rule_on(aspect, given)
    return not (ruling and other in ruling.others and bool(ruling.source) == is_decided)


def _moved_ids(audit: Audit, referee: Referee, comparisons: Sequence[Comparison]) -> Ruled | None:
    for each in comparisons:
        if found := each.vocabulary(change.token for change in each.tokens.moved):
            ours, theirs, moved = referee.own.vocabulary, each.second.program.vocabulary, found.subjects
            shown = listed(f"{piece} ({ours[piece]} against {theirs[piece]})" for piece in moved)
            what = f"gives {counted(len(moved), 'token another id', 'tokens other ids')} than"
            ruled = _finding(
                audit, referee, VERSION_MOVED_IDS, found, what, f"the model reads the wrong token: {shown}"
            )
            return ruled and (
                replace(ruled[0], location=audit.declared.locate(moved[0]) or ruled[0].location),
                ruled[1],
            )
    return None


def _different_ids(audit: Audit, referee: Referee, comparisons: Sequence[Comparison]) -> Ruled | None:
    tokenizers = referee.tokenizers.values()
    added = sorted({token.text for each in tokenizers for token in each.added if token.text.strip()})
    spells_added = Spellings(added).occur_in  # Another release may add tokens that this one lacks.
    chats = [Chat.of("a chat prompt", each) for each in audit.ordinary_conversations if not spells_added(str(each))]
    edge = None
    for each in comparisons:
        found = each.ids(is_edge=spells_added)
        if grave := found if found and found.severity is Severity.ERROR else each.prompts.mismatch(chats):
            return _finding(
                audit, referee, VERSION_DIFFERENT_IDS, grave, f"encodes {grave.shown_by()} differently from"
            )
        edge = edge or found
    if not (edge and edge.found):
        return None
    unshared = [text for text in added if len({text in each.vocabulary for each in tokenizers}) > 1]
    what = "unusual text"
    if unshared := [text for text in unshared if text in edge.found.failing]:
        what = f"text that spells {listed(unshared)}"
        edge = replace(edge, subjects=tuple(unshared), found=replace(edge.found, text=unshared[0]))
    harm = "such input reaches the model changed"
    return _finding(audit, referee, VERSION_DIFFERENT_IDS, edge, f"encodes {what} differently from", harm)


def _different_text(audit: Audit, referee: Referee, comparisons: Sequence[Comparison]) -> Iterator[Ruled]:
    for each in comparisons:
        found, other = each.decoding(), str(each.second.release)
        if found and found.keeper is each.second and found.severity is Severity.ERROR and found.witness:
            sides = {referee.release: each.first, other: each.second}
            shown = {
                release: replace(
                    found.witness, decoded={"decode": found.witness.decoded.get(side.title, "")}, errors={}
                )
                for release, side in sides.items()
            }
            finding = VERSION_DIFFERENT_TEXT(
                f"transformers {referee.release} does not give ordinary text back{found.manner}, and {other} does",
                subjects=[referee.own.class_name],
                at=audit.class_setting,
                witness=_by_release(shown),
            )
            yield finding, Ruling((other,), "the text itself")
            return


def _finding(
    audit: Audit, referee: Referee, kind: Kind, mismatch: Mismatch, what: str, harm: str = UNTRAINED
) -> Ruled | None:
    shown = mismatch.witness or Witness()
    text = mismatch.found.text if mismatch.found else shown.text
    given = mismatch.subjects[0] if mismatch.aspect is Aspect.VOCABULARY else mismatch.chat or text
    if not (ruling := referee.rule_on(mismatch.aspect, given)):
        return None
    release, others, used, severity = referee.release, listed(ruling.others), referee.own.class_name, mismatch.severity
    if ruling.source:
        follow = "follows" if len(ruling.others) == 1 else "follow"
        message = f"transformers {release} {what} {others}, which {follow} {ruling.source}, so {harm}"
        fix = f"Serve with transformers {ruling.others[-1]}, and require transformers!={release}."
    else:
        message = f"transformers {release} {what} {others}, and the files do not say which is right. "
        message += f"Under one of them {harm}"
        fix, severity = kind.remedy, Severity.WARNING
    if (theirs := referee.tokenizers[ruling.others[0]].class_name).removesuffix("Fast") != used.removesuffix("Fast"):
        message += f". It loads {used}, not {theirs}"
    rows = {each: _show(referee.tokenizers[each], mismatch, text) for each in (release, *ruling.others)}
    subjects, at = mismatch.subjects or [used], audit.class_setting
    return kind(message, fix=fix, severity=severity, subjects=subjects, at=at, witness=_by_release(rows)), ruling


def _show(tokenizer: Tokenizer, mismatch: Mismatch, text: str | None) -> Witness:
    if mismatch.chat:
        return show(mismatch.chat.conversation, EncodePath("chat", tokenizer, "chat"))
    if text is not None:
        return show(text, tokenizer.path if mismatch.aspect is Aspect.FRAMING else tokenizer.path.bare)
    return show_decoded((mismatch.witness and mismatch.witness.ids) or [], tokenizer)


def _by_release(witnesses: Mapping[str, Witness]) -> Witness:
    """One witness with a row such as `call@5.5.3` for each release. Its snippet prints the installed one's."""

    def marked(witness: Witness, release: str) -> Witness:
        rows: dict[str, Any] = {part: vars(witness)[part] for part in ("results", "pieces", "decoded", "errors")}
        rows = {part: {f"{path}@{release}": got for path, got in row.items()} for part, row in rows.items()}
        return replace(witness, **rows)

    script = f"# Compare the output under transformers {listed(witnesses)}.\n{next(iter(witnesses.values())).script}"
    return replace(joined(*(marked(each, release) for release, each in witnesses.items())), script=script)
