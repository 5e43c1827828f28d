"""`sanitize_control_tokens`, with which transformers encodes the control tokens in a message as plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokaudit import Audit, Conversation, Edit, Failure, Token, Use, listed
from tokaudit.facts.working_release import release_numbers
from tokaudit.source.files.names import TOKENIZER_CONFIG

from .chat_fields import EVERY_FIELD, KEYS
from .probe import HARMLESS, Probe
from .ranking import MEDIA, texts_of

KEY, LIST = "sanitize_control_tokens", "chat_control_tokens"
NAME = "special-minting/chat-minting"
FIRST = "5.25.1"
"""The first release that reads the key from the config. Some before it take only the keyword."""
RELEASES = f"transformers {FIRST} and later"
LEAVES_OPEN = (
    "text that is rendered first and encoded later, as many servers do, `return_assistant_tokens_mask`, the keys of "
    "a tool's arguments or schema, and a token that the template joins from pieces"
)
MOST_CONTROLS = 30_000
"""transformers looks for them with one regular expression, which at this many takes 0.2 s for each chat."""
_FOR_PARTS = "Make the template write the text of each content part, with a line break between parts."


@dataclass(frozen=True)
class Advice:
    text: str = ""
    edits: tuple[Edit, ...] = ()


def is_set(audit: Audit) -> bool:
    return audit.files.get(TOKENIZER_CONFIG, KEY) is True and not audit.tokenizer.is_native


def _is_read(audit: Audit) -> bool:
    """Whether the release of transformers in use knows the key."""
    return release_numbers(audit.transformers_version or "") >= release_numbers(FIRST)


def is_in_effect(audit: Audit) -> bool:
    return is_set(audit) and _is_read(audit)


def sanitizing_advice(audit: Audit, fields: Sequence[str], minted: Sequence[Token]) -> Advice:
    """What the setting does for these open fields. It is tried through its keyword before it is advised."""
    if audit.tokenizer.is_native or not audit.declared.templates or TOKENIZER_CONFIG not in audit.files:
        return Advice()
    if not _is_read(audit):
        state = "is set" if is_set(audit) else "may help"
        return Advice(f'`"{KEY}": true` {state}, but only {RELEASES} read it, and not {audit.transformers_version}.')
    if len(audit.controls) > MOST_CONTROLS:
        return Advice(f"`{KEY}` was not tried, since it is too slow for {len(audit.controls):,} control tokens.")
    return _tried(audit, fields, minted)


def _tried(audit: Audit, fields: Sequence[str], minted: Sequence[Token]) -> Advice:
    source = "\0".join(template.source for template in audit.declared.templates)
    # transformers raises on a message that holds a listed token which plain text gives too, such as a digit.
    by_default = _protected(audit, source)
    protected = [text for text in by_default if not audit.is_ordinary(text)]
    misread = [text for text in by_default if text not in protected]
    unlisted = [token for token in minted if token.added and not token.special and token.text not in protected]
    if not _changes_no_prompt(audit, misread):
        return Advice()
    uncovered = set(unlisted)
    covered = [token for token in minted if token not in uncovered]
    left = [field for field in fields if not _closes(audit, field, covered)]
    for_parts = f" {_FOR_PARTS}" if any("parts" in field for field in left) else ""
    if not unlisted and (is_set(audit) or len(left) == len(fields)):
        return Advice(f"`{KEY}` does not stop this.{for_parts}")
    if typed := _typed_on_purpose(audit, source):
        return Advice(f"`{KEY}` would not do: callers could no longer type {typed.text}, which the template omits.")
    if (unlisted and audit.samples_tokens) or {*left} - {KEYS}:  # It would be half a remedy.
        return Advice(for_parts.strip())
    # The list replaces the default one, so it has to repeat that.
    return _setting_it(audit, [*protected, *texts_of(unlisted)] if unlisted or misread else None, left)


def _setting_it(audit: Audit, tokens: list[str] | None, left_open: Sequence[str]) -> Advice:
    """`tokens` is None where the default list will do."""
    edits = [] if is_set(audit) else [Edit(TOKENIZER_CONFIG, (KEY,), True, on_request=True)]
    if tokens is not None:
        edits.append(Edit(TOKENIZER_CONFIG, (LIST,), tokens, on_request=True))
    return Advice(
        f"Or run `tokaudit fix` with `--select {NAME}`, which sets {listed(edit.keys[0] for edit in edits)} in "
        f"{TOKENIZER_CONFIG}. In {RELEASES}, `apply_chat_template(tokenize=True)` then encodes them as plain text"
        f"{f', except in {listed(left_open)}' if left_open else ''}. It does so in an answer too, so not for a model "
        "whose data or clients write markers such as <tool_call> into the content.",
        tuple(edits),
    )


def _protected(audit: Audit, source: str) -> list[str]:
    """The tokens that are sanitized although they are not special."""
    if isinstance(given := audit.files.get(TOKENIZER_CONFIG, LIST), list):
        return [text for text in given if isinstance(text, str)]
    return [token.text for token in audit.added if not token.special and token.text.strip() and token.text in source]


def _sanitized(conversation: Conversation) -> Conversation:
    return {**conversation, KEY: True}


def _changes_no_prompt(audit: Audit, misread: Sequence[str]) -> bool:
    """The keyword cannot be given a list, so a chat that holds a token which the list will leave out is not tried."""
    encode, chats = audit.tokenizer.paths["chat"].encode, [*audit.plain_chats, *audit.ordinary_conversations[:20]]
    chats = [each for each in chats if not any(text in str(each) for text in misread)]
    pairs = zip(encode(chats, may_fail=True), encode([*map(_sanitized, chats)], may_fail=True), strict=True)
    return all(before == after for before, after in pairs if not isinstance(before, Failure))


def _closes(audit: Audit, field: str, tokens: Sequence[Token]) -> bool:
    """transformers raises on a token that plain text gives too, and that is no remedy."""
    probe = Probe(audit.tokenizer.paths["chat"], lambda text: _sanitized(EVERY_FIELD[field](text)), may_fail=True)
    text = " ".join([HARMLESS, *texts_of(tokens), HARMLESS])
    (ids,) = probe.path.encode([probe.place(text)], may_fail=True)
    return not isinstance(ids, Failure) and not probe.mints_any([text], tokens)


def _typed_on_purpose(audit: Audit, source: str) -> Token | None:
    """A media marker that callers have to put into their messages, since the template writes none."""
    media = [token for token in audit.controls if MEDIA.search(token.text)]
    is_text_only = audit.model.has_config and not audit.uses & {Use.SEE, Use.HEAR}
    return None if is_text_only or any(token.text in source for token in media) else next(iter(media), None)
