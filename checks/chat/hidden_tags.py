"""The tags that a parser looks for in the model's output survive decoding as servers do it."""

from collections.abc import Iterator
from dataclasses import replace

from tokaudit import Audit, Failure, Finding, Kind, Severity, Witness, listed, printing
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.tools import after_question
from tokaudit.source.files.names import TOKENIZER_CONFIG
from tokaudit_corpora.chats import TWO_EXCHANGES, Chat

from .balance import are_pair

TEMPLATE, SCHEMA = "response_template", "response_schema"
REMEDY = (
    'Set "special": false on each, and take them off the lists of special tokens. If they must stay special, declare '
    f"a {TEMPLATE} in {TOKENIZER_CONFIG}, and serve with skip_special_tokens=False."
)


def hidden_tags(chat_format: Format, kind: Kind, what: str, chat: Chat, leaf: str) -> Iterator[Finding]:
    """`chat` ends with a turn that holds `what`, whose text is `leaf`."""
    audit, tokenizer, chat = chat_format.audit, chat_format.tokenizer, chat_format.fitted(chat)
    text = chat_format.text(chat) or ""
    if not (tokenizer.traits.encodes and audit.traits.hides_special and leaf in (written := after_question(text))):
        return
    plain = chat_format.text(TWO_EXCHANGES) or after_question(
        chat_format.text(TWO_EXCHANGES.using(**chat.keywords)) or ""
    )
    own = [tag for tag in chat_format.tags(written) if tag[0] not in plain.partition("question_2")[0]]
    before = [tag[0] for tag in own if tag.start() < written.find(leaf)]
    # A tag after it that closes nothing ends the turn, and is meant to be special.
    closing = [tag[0] for tag in own[len(before) :] if any(are_pair(each, tag[0]) for each in before)]
    ids = {token.text: token.id for token in audit.added}
    names = [each for each in dict.fromkeys([*before, *closing]) if each in ids]
    decoded = tokenizer.decode([[ids[each]] for each in names], may_fail=True, skip_special_tokens=True)
    hidden = [name for name, back in zip(names, decoded, strict=True) if isinstance(back, str) and name not in back]
    if not hidden:
        return
    warns = any(each == end or are_pair(each, end) for each in hidden for end in closing) and not declared_parser(audit)
    start = text.find(hidden[0], text.find("question_1"))  # The instructions may quote it too.
    (stripped,) = tokenizer.roundtrip([written], may_fail=True, skip_special_tokens=True)
    python = tokenizer.recipe.expression("roundtrip", repr(written), {"skip_special_tokens": True})
    witness = chat_format.proof(chat, (start, start + len(hidden[0])))
    yield kind(
        f"{what} is marked with {listed(hidden)}, which {'is' if len(hidden) == 1 else 'are'} special, so "
        "decoding with skip_special_tokens, as servers do by default, leaves a parser no sign of it.",
        fix="" if warns else "Serve with skip_special_tokens=False, or with a parser that reads ids.",
        severity=Severity.WARNING if warns else Severity.NOTE,
        subjects=hidden,
        at=audit.declared.locate(hidden[0]),
        witness=with_step(witness, "skip_special_tokens", python, stripped),
    )


def declared_parser(audit: Audit) -> str | None:
    return next((key for key in (TEMPLATE, SCHEMA) if audit.files.get(TOKENIZER_CONFIG, key)), None)


def with_step(witness: Witness, label: str, python: str, outcome: str | Failure) -> Witness:
    """The proof, with one more step."""
    script = f"{witness.script}\n{printing(label, python, isinstance(outcome, Failure))}"
    if isinstance(outcome, Failure):
        return replace(witness, errors={**witness.errors, label: str(outcome)}, script=script)
    return replace(witness, decoded={**witness.decoded, label: outcome}, script=script)
