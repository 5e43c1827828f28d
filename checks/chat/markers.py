"""Markers that a template writes as if they were tokens, and that are none."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

from tokaudit import Audit, Failure, Finding, Kind, Location, Severity, Template, Witness, answered, listed, show
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.requests import CORPUS, after
from tokaudit.facts.chat.syntax import line_with, named, place
from tokaudit.facts.markers import CONTROL_SHAPE, TAG
from tokaudit_corpora.chats import said

_MARKER = re.compile(rf"{TAG.pattern}|<[|｜]\w{{1,60}}[|｜]?")
"""Also one whose end is missing."""
_STEM = 5
_MARKUP = re.compile(r"</?(?:think|answer|tool)\w*>")
"""Tags that many models read as plain text."""

MARKER_NOT_TOKEN = Kind(
    "marker-not-token",
    Severity.ERROR,
    "The template writes a marker that is no token, so the model gets plain text in place of a control token.",
    "Correct its spelling, or add the token.",
    detail="A marker counts if it ends the assistant's turn, or is shaped like the control tokens. A warning "
    "if no plain conversation has it. A note where every role marker is plain text and a real token ends the turn, "
    "since models are trained so. A marker made of a role that the template never names is not judged.",
)
KINDS = (MARKER_NOT_TOKEN,)


def written_markers(audit: Audit, template: Template, literals: Iterable[str]) -> Iterator[Finding]:
    """What the files show: literals shaped like `<|this|>`, in a vocabulary whose control tokens look the same."""
    written = "\0".join(literals)
    markers = dict.fromkeys(filter(CONTROL_SHAPE.fullmatch, TAG.findall(written)))
    piped = any(CONTROL_SHAPE.fullmatch(token.text) for token in audit.controls)
    if piped and (strays := [marker for marker in markers if marker not in audit.vocabulary]):
        roles = {text for table in audit.declared.special.values() for text in table.values()}
        ends_soundly = "eos_token" in template.source or any(text in written for text in roles if text)
        # Only rendering shows whether a stray marker or the real token ends the turn.
        as_text = ends_soundly and not {*markers} - {*strays} - roles and not _misspelt(audit, strays)
        severity = Severity.NOTE if as_text else Severity.ERROR
        line = line_with(template, strays[0])
        at = place(template, line[0]) if line else template.location
        yield _finding(audit, named(template), at, strays, Witness(source_line=line) if line else None, severity)


def rendered_markers(chat_format: Format) -> Iterator[Finding]:
    audit = chat_format.audit
    # Whether an added token stays whole is special-atomicity's question.
    known = {token.text for token in (*audit.added, *audit.controls)}
    unknown = _unknown_markers(chat_format, known)
    if not unknown:
        return
    controls = [token.text for token in audit.controls]
    between, endings = _frame(chat_format)
    roles = {token.text for token in chat_format.tokenizer.roles.values()}
    shapes = {_shape(marker) for marker in between if marker in known - roles and not _MARKUP.fullmatch(marker)}
    piped = any(map(CONTROL_SHAPE.fullmatch, controls))

    def ends_turn(marker: str) -> bool:
        return any(marker in ending and not any(text in ending for text in controls) for ending in endings)

    def is_meant_as_token(marker: str) -> bool:
        if (piped and CONTROL_SHAPE.fullmatch(marker)) or ends_turn(marker):
            return True
        framing = marker in between and not _MARKUP.fullmatch(marker)
        return framing and (_shape(marker) in shapes or bool(get_close_matches(marker, controls, 1, 0.85)))

    suspects, path = list(filter(is_meant_as_token, unknown[:200])), chat_format.tokenizer.path.bare
    results = path.encode(suspects, may_fail=True)
    if failure := next((each for each in results if isinstance(each, Failure)), None):
        audit.block(f"The template's markers could not be encoded, so they were not judged: {failure}")
    strays = [marker for marker, ids in answered(suspects, results) if audit.vocabulary.get(marker) not in ids]
    if not strays:
        return
    is_meant = shapes or any(map(ends_turn, strays)) or _misspelt(audit, strays)
    severity = _severity(chat_format, strays) if is_meant else Severity.NOTE
    first = next(sent.chat for sent, text in chat_format.requests.rendered if strays[0] in text)
    line = chat_format.proof(first, strays[0], about=re.escape(strays[0])).source_line
    witness = replace(show(strays[0], path), source_line=line)
    yield _finding(audit, chat_format.name, chat_format.place(witness), strays, witness, severity)


def _unknown_markers(chat_format: Format, known: set[str]) -> list[str]:
    """Those that it writes, less the ones made from a role that it never names."""
    rows = [(sent.chat, text) for sent, text in chat_format.requests.rendered if CORPUS not in sent.traits]
    written = dict.fromkeys(marker for _, text in rows for marker in _MARKER.findall(text))
    sent = {message["role"] for probe, _ in rows for message in probe.messages}
    unnamed = {role for role in sent - {"user", "assistant"} if not chat_format.reads(role)}
    unknown = [marker for marker in written if marker not in known and marker.strip("<|｜>[]").lower() not in unnamed]
    odd = [text for text in known if not _MARKER.fullmatch(text)] if unknown else []
    return [marker for marker in unknown if not any(marker in text for text in odd)]


def _severity(chat_format: Format, strays: Sequence[str]) -> Severity:
    plain = (text for _, text in chat_format.requests.plain)
    return Severity.ERROR if any(marker in text for text in plain for marker in strays) else Severity.WARNING


def _misspelt(audit: Audit, markers: Iterable[str]) -> bool:
    """Whether one is nearly a token, as with `|` for `｜`, or has the stem of a family such as `<|im_`."""
    tokens = [_folded(token.text) for token in (*audit.controls, *audit.added)]
    stems = {token[:_STEM] for token in tokens if len(token) > _STEM}
    return any(get_close_matches(each, tokens, 1, 0.85) or each[:_STEM] in stems for each in map(_folded, markers))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _frame(chat_format: Format) -> tuple[set[str], set[str]]:
    """The markers around the turns of plain conversations, and the texts that end an assistant's turn."""
    between: set[str] = set()
    endings: set[str] = set()
    for probe, text in chat_format.requests.plain:
        # Before the first message there may be a default system prompt, with any markup.
        between.update(_MARKER.findall(text.partition(said(probe.messages[0])[0])[2]))
        if probe.messages[-1]["role"] == "assistant":
            endings.add(after(probe.messages[-1], text) or "")
    return between, endings


def _shape(marker: str) -> str | None:
    """How it opens, which tells `<|this|>`, `<this>` and `[THIS]` apart."""
    return "<|" if CONTROL_SHAPE.fullmatch(marker) else marker[0] if TAG.fullmatch(marker) else None


def _finding(
    audit: Audit, name: str, at: Location, strays: Sequence[str], witness: Witness | None, severity: Severity
) -> Finding:
    which, them = ("which is no token", "it") if len(strays) == 1 else ("which are no tokens", "them")
    fix = f"Spell {them} as the tokenizer does, or add {them} as special tokens that the model was trained on."
    if near := get_close_matches(strays[0], [token.text for token in audit.controls], 1, 0.7):
        fix += f" The nearest token to {strays[0]} is {near[0]}."
    message = f"{name} writes {listed(strays)}, {which}, so the model gets plain text in place of a control token."
    if severity is Severity.NOTE:
        message = f"The template's markers are plain text, which is sound if the model was trained so: {listed(strays)}"
        fix = f"Nothing, if the model was trained on {them} as text. {fix.replace('Spell', 'Else spell', 1)}"
    return MARKER_NOT_TOKEN(
        message,
        fix=fix,
        severity=severity,
        subjects=strays,
        at=at,
        witness=witness,
    )
