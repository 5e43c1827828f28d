"""Which markers need `"special": true`, so that decoding hides them, and which must do without it."""

import re
from collections.abc import Iterator, Sequence

from tokaudit import Audit, Finding, Kind, Severity, Token, Use, Witness, counted, listed, show_decoded
from tokaudit.catalog import causes
from tokaudit.facts.markers import BRACKETED
from tokaudit.source.files.names import TOKENIZER_FILE

from .added_flags import copies, files_of, flag_edits, flag_place
from .ranking import texts_of

_PARSED = re.compile(r"think|thought|reason|tool.?call|function.?call", re.IGNORECASE)
_TURN = re.compile(r"user|assistant|system|human|turn|header|im_|eot|inst\b|\bend\b", re.IGNORECASE)

MARKER_NOT_SPECIAL = Kind(
    "marker-not-special",
    Severity.WARNING,
    'A role or turn marker has `"special": false`, so it shows up in decoded answers.',
    'Set `"special": true` on it, in every file that lists it.',
    detail="Markers that the model writes inside its turn are exempt, since a parser of the output needs them.",
    affects=Use.DECODE,
)
PARSER_MARKER_SPECIAL = Kind(
    "parser-marker-special",
    Severity.NOTE,
    "A marker such as `</think>` is special, so it is gone before a reasoning or tool parser sees it.",
    'Set "special": false on each, or serve the model with skip_special_tokens=False.',
)
KINDS = (MARKER_NOT_SPECIAL, PARSER_MARKER_SPECIAL)


def parsed_markers(audit: Audit, tokens: Sequence[Token]) -> list[Token]:
    """Those that give the model's output its structure, and so have to survive `skip_special_tokens`."""
    inside = {token.text for token in audit.chat.inside_answers} if tokens else set()
    return [token for token in tokens if token.text in inside or _PARSED.search(token.text)]


def visible_turn_markers(audit: Audit, template: str) -> Iterator[Finding]:
    """`template` is the plain prompts, or without a tokenizer the template's source."""
    ends = {roles.get("eos_token") for roles in audit.declared.special.values()}

    def marks_turn(text: str) -> bool:
        if not BRACKETED.fullmatch(text):
            return False
        return text in ends or (text in template and bool(audit.loaded or _TURN.search(text)))

    # transformers makes a token special when a role or a list names it, but tokenizer.json has other readers.
    hidden = audit.loaded.special_ids if audit.loaded else {t.id for t in audit.controls if _is_named_special(audit, t)}
    faults = [
        (file, token)
        for file, token in copies(audit)
        if not token.special and marks_turn(token.text) and (file == TOKENIZER_FILE or token.id not in hidden)
    ]
    parsed = parsed_markers(audit, [token for _, token in faults])
    if faults := [(file, token) for file, token in faults if token not in parsed]:
        texts = list(dict.fromkeys(token.text for _, token in faults))
        who = "a program that reads tokenizer.json" if all(t.id in hidden for _, t in faults) else "skip_special_tokens"
        yield MARKER_NOT_SPECIAL(
            f'{counted(len(texts), "turn marker has", "turn markers have")} "special": false, so '
            f"{who} leaves {'it' if len(texts) == 1 else 'them'} in the text shown to users: "
            f"{listed(texts)}",
            fix=f'Set "special": true on each in {files_of(faults)}.',
            subjects=texts,
            at=flag_place(audit, *faults[0], "special"),
            witness=_decoding_witness(audit, [token for _, token in faults], shown=True),
            edits=flag_edits(audit, faults, "special", True),
            stands_at=[causes.not_special(texts)],
        )


def hidden_parser_markers(audit: Audit) -> Iterator[Finding]:
    tokens = [t for t in audit.added if t.special and BRACKETED.fullmatch(t.text) and _PARSED.search(t.text)]
    if tokens and audit.traits.hides_special:
        fix = PARSER_MARKER_SPECIAL.remedy
        if audit.declared.is_gguf:
            fix = "Give each the token type USER_DEFINED, or start llama-server with --special."
        yield PARSER_MARKER_SPECIAL(
            f"skip_special_tokens deletes markers that reasoning and tool parsers need: "
            f"{listed(texts_of(tokens))} {'is' if len(tokens) == 1 else 'are'} special",
            fix=fix,
            subjects=texts_of(tokens),
            at=audit.declared.locate(tokens[0].text),
            witness=_decoding_witness(audit, tokens, shown=False),
        )


def _is_named_special(audit: Audit, token: Token) -> bool:
    named = [*map(dict.values, audit.declared.special.values()), *audit.declared.listed_special.values()]
    return any(token.text in texts for texts in named)


def _decoding_witness(audit: Audit, tokens: Sequence[Token], shown: bool) -> Witness | None:
    """A token that `skip_special_tokens` leaves in, or else one that it takes out."""
    if tokenizer := audit.loaded:
        texts = tokenizer.decode([[token.id] for token in tokens], may_fail=True, skip_special_tokens=True)
        for token, text in zip(tokens, texts, strict=True):
            if isinstance(text, str) and (token.text in text) == shown:
                return show_decoded([token.id], tokenizer, skip_special_tokens=True)
    return None
