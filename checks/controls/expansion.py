"""Tokens that a class reads as a command, as with an infilling marker that it turns into a whole prompt."""

from collections.abc import Iterator, Sequence

from tokaudit import Audit, Failure, Finding, Kind, Severity, Token, Use, answered, show
from tokaudit.source.files.names import TOKENIZER_CONFIG

from .ranking import steers

EXPANSION_RAISES = Kind(
    "expansion-raises",
    Severity.WARNING,
    "The class expands a marker such as `<FILL_ME>`, and raises on a text that has two, so a user can fail a request.",
    "Refuse untrusted text that holds the marker.",
    detail="A note for a model without a chat format, whose callers write the marker on purpose.",
    affects=Use.CHAT,
)


def expanding(audit: Audit, tokens: Sequence[Token]) -> list[Token]:
    """Those whose spelling gives several other control tokens in place of their own id."""
    if not (tokenizer := audit.loaded):
        return []
    controls = {token.id: token for token in audit.controls}
    results = tokenizer.encode([f"a{token.text}b" for token in tokens])
    return [
        token
        for token, ids in answered(tokens, results)
        if token.id not in ids
        and sum(steers(audit, controls[id]) and controls[id].text not in token.text for id in controls.keys() & ids) > 1
    ]


def failing_expansions(audit: Audit, tokens: Sequence[Token]) -> Iterator[Finding]:
    for token in tokens:
        path, text = audit.tokenizer.path.bare, f"a{token.text}b{token.text}c"
        if isinstance(failure := path.encode([text], may_fail=True)[0], Failure):
            key = next((key for key, value in audit.files.json(TOKENIZER_CONFIG).items() if value == token.text), None)
            turn_off = (
                f'Unless callers need {token.text}, set "{key}": null in {TOKENIZER_CONFIG}. Else refuse untrusted text'
            )
            yield EXPANSION_RAISES(
                f"A text with {token.text} in it twice raises, since {audit.tokenizer.class_name} expands that marker "
                f"into a prompt and takes only one: {failure}",
                fix=f"{turn_off} that holds it." if key else "",
                subjects=[token.text],
                at=audit.files.locate(TOKENIZER_CONFIG, key) if key else audit.locate_class(),
                witness=show(text, path),
            )
