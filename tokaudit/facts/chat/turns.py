"""A format's turns: the text around them, the tokens that end an assistant's, and those inside it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tokaudit.core.wording import shared_length
from tokaudit.facts.markers import TAG
from tokaudit.programs.paths import Conversation
from tokaudit.source.files.spellings import Spellings
from tokaudit.source.files.vocabulary import Token
from tokaudit_corpora.chats import EXCHANGE, QUESTION, TWO_EXCHANGES, Chat, assistant, call, calling, user

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

_FOLLOWED = EXCHANGE.then(user(2))
_REASONED = QUESTION.then(assistant(reasoning_content="thought_1", thinking="thought_1"))
_CALLED = QUESTION.then(calling(call()))
"""It offers no tools, for which a tokenizer could choose another template."""


@dataclass(frozen=True)
class Turns:
    """The text around the messages of a plain conversation."""

    after_question: str
    """What closes a user's turn."""
    before_answer: str
    """All between a question and its answer."""
    after_answer: str
    """What closes the last assistant turn."""
    before_question: str
    """All between an answer and the next question."""


@dataclass(frozen=True)
class Ending:
    turn: str
    conversation: Conversation
    tokens: tuple[Token, ...]
    """What closes the turn, in order. Generation ends in time if it stops at any of them."""
    before: Mapping[Token, Conversation] = field(default_factory=dict)
    """What the model has to write ahead of its answer, each with a conversation that shows it."""
    opener: str = ""
    """Where no token closes the turn, the text that opens the next one."""


def turns_of(chat_format: "Format") -> Turns | None:
    alone, answered, longer = (chat_format.text(each) or "" for each in (QUESTION, EXCHANGE, TWO_EXCHANGES))
    between = re.search(r"question_1(.*)answer_1(.*)question_2", longer, re.DOTALL)
    if not between or "answer_1" not in answered:
        return None
    return Turns(alone.partition("question_1")[2], between[1], answered.partition("answer_1")[2], between[2])


def endings(chat_format: "Format") -> list[Ending]:
    """How an answer ends, then a tool call. Empty where the format fails, or ends turns with what is no token."""
    if chat_format.is_stuck or "answer_1" not in (answered := chat_format.as_given(EXCHANGE)):
        return []
    head, _, tail = answered.rpartition("answer_1")
    opening = _tokens(chat_format, head.partition("question_1")[0])
    ahead = (
        _tokens(chat_format, head[len(prompt) :])
        if (prompt := _prompt(chat_format)) and head.startswith(prompt)
        else ()
    )
    before = dict.fromkeys(ahead, EXCHANGE.conversation)
    between = chat_format.as_given(_FOLLOWED).partition("answer_1")[2].partition("question_2")[0]
    if not tail.strip():
        return [_left_open(chat_format, between, opening, before)]
    if not (answer := _closed(chat_format, _closing(chat_format, tail, opening), between, before)):
        return []
    _, is_written, tail = chat_format.as_given(_CALLED).rpartition("datum_1")
    after_call = _closing(chat_format, tail, opening) if is_written else ()
    if after_call and after_call[-1] in chat_format.audit.controls and not {*after_call} & {*answer.tokens}:
        return [answer, Ending("a tool call", _CALLED.conversation, after_call)]
    return [answer]


def next_turn_token(chat_format: "Format", ending: Ending) -> Token | None:
    """The token that opens the next turn. A class may know one that it lists nowhere."""
    if tokens := _tokens(chat_format, ending.opener):
        return tokens[0]
    if marker := TAG.match(ending.opener):
        (ids,) = chat_format.tokenizer.path.bare.encode([marker[0]], may_fail=True)
        return Token(ids[0], marker[0]) if isinstance(ids, list) and len(ids) == 1 else None
    return None


def inside_answers(chat_format: "Format") -> set[Token]:
    """The markers that the model writes in its turn with more text to come: in an answer, reasoning or a call."""
    found: set[Token] = set()
    for chat in () if chat_format.is_stuck else (EXCHANGE, _REASONED, _CALLED):
        text = _written(chat_format, chat)
        for token in reversed(_tokens(chat_format, text)):
            text = text.rstrip().removesuffix(token.text)
        found.update(_tokens(chat_format, text))
    return found


def _left_open(
    chat_format: "Format", between: str, opening: tuple[Token, ...], before: Mapping[Token, Conversation]
) -> Ending:
    """Nothing follows the last answer, but the earlier ones may be closed."""
    if (tokens := _tokens(chat_format, between)) and tokens[0] not in opening:
        return Ending("an answer", _FOLLOWED.conversation, tokens[:1], before)
    return Ending("an answer", _FOLLOWED.conversation, (), before, between.strip())


def _closed(
    chat_format: "Format", last: tuple[Token, ...], between: str, before: Mapping[Token, Conversation]
) -> Ending | None:
    """From the tokens after the last answer, and the text after an earlier one."""
    # A token that also closes the model's reasoning would stop it before it answers.
    thinking = _tokens(chat_format, _written(chat_format, _REASONED).rpartition("answer_1")[0])
    if not (closing := tuple(token for token in last if token not in thinking)):
        return None
    reasoned = {token: _REASONED.conversation for token in thinking if token not in before and token not in last}
    earlier = _tokens(chat_format, between)
    if earlier[:1] == last[:1]:
        earlier = tuple(token for token in earlier if token not in thinking)
    # An EOS that follows only the last turn ends the conversation: the model does not write it after each answer.
    if closing[:1] == earlier[:1]:
        closing = tuple(token for token, other in zip(closing, earlier, strict=False) if token == other)
    return Ending("an answer", EXCHANGE.conversation, closing, {**before, **reasoned})


def _prompt(chat_format: "Format") -> str:
    """For one question. Nothing where `add_generation_prompt` is ignored, which is `chat-template`'s to report."""
    prompt = chat_format.as_given(QUESTION.prompted())
    return "" if prompt == chat_format.as_given(QUESTION) else prompt


def _written(chat_format: "Format", chat: Chat) -> str:
    """What the model writes of a conversation's last turn. Nothing where no generation prompt shows its start."""
    texts = (chat_format.as_given(each) for each in (QUESTION.prompted(), QUESTION, chat))
    prompt, asked, whole = (text.partition("question_1")[2] for text in texts)
    if prompt in ("", asked) or shared_length(prompt, whole) < shared_length(prompt, asked):
        return ""
    return whole[chat_format.shared_length(whole, prompt) :]


def _closing(chat_format: "Format", tail: str, opening: tuple[Token, ...]) -> tuple[Token, ...]:
    """Some templates open the next assistant turn unasked, and that header closes nothing."""
    ahead, header, _ = tail.partition("assistant")
    tokens = _tokens(chat_format, ahead)
    roles = {token.id for token in chat_format.tokenizer.roles.values()}
    if (opener := next((token for token in opening if token.id not in roles), None)) and opener in tokens[1:]:
        return tokens[: tokens.index(opener, 1)]
    return tokens[:-1] if header and len(tokens) > 1 else tokens


def _tokens(chat_format: "Format", text: str) -> tuple[Token, ...]:
    """The markers that a text spells. They are not encoded, since a tokenizer that splits them is another fault."""
    audit = chat_format.audit
    known = {t.text: t for t in (*audit.added, *audit.controls) if t.text.strip() and t.text in text}
    return tuple(known[found] for found in Spellings(known).within(text))
