"""What ends an assistant's turn, found by rendering conversations, and which ids stop generation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokaudit import Audit, Conversation, Spellings, Token, Use
from tokaudit.core.wording import shared_length
from tokaudit.facts.config_ids import TOKENIZER_CONFIG, Names, Setting, settings

QUESTION, ANSWER, SEQUEL = "Ping", "Pong", "Again"
_STOPS_AT = "stops_at_"
_ASKED = [{"role": "user", "content": QUESTION}]
_ANSWERED = [*_ASKED, {"role": "assistant", "content": ANSWER}]
_REASONED = [*_ASKED, {"role": "assistant", "content": ANSWER, "reasoning_content": "Hmm", "thinking": "Hmm"}]
_MARKER = re.compile(r"<[^<>\s]{1,60}>")
_CALL = {"id": "call00001", "type": "function", "function": {"name": "play", "arguments": {"move": ANSWER}}}
_CALLED: list[dict[str, Any]] = [*_ASKED, {"role": "assistant", "content": "", "tool_calls": [_CALL]}]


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


def stops(audit: Audit) -> Setting | None:
    """The ids at which generation stops. generation_config.json wins over config.json."""
    if audit.traits.chooses_stops and (tokenizer := audit.loaded):
        # Such a library may also stop at the end-of-turn token, and at tokens that it knows by name.
        ids = [int(key.removeprefix(_STOPS_AT)) for key in tokenizer.settings if key.startswith(_STOPS_AT)]
        key = "tokenizer.ggml.eos_token_id" if audit.declared.is_gguf else "eos_token_id"
        return Setting(str(tokenizer.file), (key,), "eos", tuple(ids))
    return next((each for each in settings(audit) if each.role == "eos" and each.file != TOKENIZER_CONFIG), None)


def endings(audit: Audit) -> list[Ending]:
    """How an answer ends, then a tool call. None where the template fails, or ends turns with what is no token."""
    tokenizer = audit.loaded
    if not tokenizer or not tokenizer.has_chat:
        return []
    shapes = [_ANSWERED, [*_ANSWERED, {"role": "user", "content": SEQUEL}], _CALLED, _ASKED]
    chats = [{"messages": messages, "add_generation_prompt": messages is _ASKED} for messages in shapes]
    rendered = tokenizer.render([*chats, {**chats[-1], "add_generation_prompt": False}], may_fail=True)
    last, middle, called, prompt, asked = (text if isinstance(text, str) else "" for text in rendered)
    if ANSWER not in last:
        return []
    head, _, tail = last.rpartition(ANSWER)
    opening = _tokens(audit, head.partition(QUESTION)[0])
    shut = _closing(audit, tail, opening)
    between = _tokens(audit, middle.partition(ANSWER)[2].partition(SEQUEL)[0])
    # A template that ignores add_generation_prompt is `chat-template`'s to report.
    is_prompted = prompt not in ("", asked) and head.startswith(prompt)
    before: dict[Token, Conversation] = dict.fromkeys(
        _tokens(audit, head[len(prompt) :]) if is_prompted else (), chats[0]
    )
    if not tail.strip():
        if between and between[0] not in opening:  # The last turn is left open, but the earlier ones are closed.
            return [Ending("an answer", chats[1], between[:1], before)]
        return [Ending("an answer", chats[1], (), before, middle.partition(ANSWER)[2].partition(SEQUEL)[0].strip())]
    # A token that also closes the model's reasoning would stop it before it answers.
    thinking = _tokens(audit, _written(audit, _REASONED).rpartition(ANSWER)[0])
    if not (closing := tuple(token for token in shut if token not in thinking)):
        return []
    before |= {
        token: {**chats[0], "messages": _REASONED} for token in thinking if token not in before and token not in shut
    }
    between = tuple(token for token in between if token not in thinking) if between[:1] == shut[:1] else between
    # An EOS that follows only the last turn ends the conversation: the model does not write it after each answer.
    always = tuple(token for token, other in zip(closing, between, strict=False) if token == other)
    found = [Ending("an answer", chats[0], always if closing[:1] == between[:1] else closing, before)]
    after_call = _closing(audit, called.rpartition(ANSWER)[2], opening) if ANSWER in called else ()
    if after_call and after_call[-1] in audit.controls and not {*after_call} & {*found[0].tokens}:
        found.append(Ending("a tool call", chats[2], after_call))
    return found


def next_turn_token(audit: Audit, ending: Ending) -> Token | None:
    """The token that opens the next turn. A class may know one that it lists nowhere."""
    if tokens := _tokens(audit, ending.opener):
        return tokens[0]
    if marker := _MARKER.match(ending.opener):
        (ids,) = audit.tokenizer.path.bare.encode([marker[0]], may_fail=True)
        return Token(ids[0], marker[0]) if isinstance(ids, list) and len(ids) == 1 else None
    return None


def inside_answers(audit: Audit) -> set[Token]:
    """The markers that the model writes in its turn with more text to come: in an answer, reasoning or a call."""
    if not (tokenizer := audit.loaded) or not tokenizer.has_chat:
        return set()
    found: set[Token] = set()
    for messages in (_ANSWERED, _REASONED, _CALLED):
        text = _written(audit, messages)
        for token in reversed(_tokens(audit, text)):
            text = text.rstrip().removesuffix(token.text)
        found.update(_tokens(audit, text))
    return found


def unstopped(found: list[Ending], ids: tuple[int, ...]) -> list[Ending]:
    return [each for each in found if each.tokens and not any(token.id in ids for token in each.tokens)]


def misses_eos(audit: Audit, names: Names, stop: Setting) -> bool:
    """Whether a model that has no chat format stops at no marker, though its tokenizer has an EOS."""
    eos, tokenizer = names.roles.get("eos_token"), audit.loaded
    if not eos or (tokenizer.has_chat if tokenizer else audit.declared.templates or audit.code.reference):
        return False
    return eos.id not in stop.ids and not any(map(names.is_marker, stop.ids))


def never_stops(audit: Audit, names: Names) -> Setting | None:
    """The setting that `stop-tokens` reports as an error, if there is one."""
    if not (stop := stops(audit)) or Use.GENERATE not in audit.uses:
        return None
    return stop if unstopped(endings(audit), stop.ids) or misses_eos(audit, names, stop) else None


def _written(audit: Audit, messages: list[dict[str, Any]]) -> str:
    """What the model writes of a conversation's last turn. Nothing where no generation prompt shows its start."""
    shapes = [(_ASKED, True), (_ASKED, False), (messages, False)]  # A class may add the prompt by default.
    chats = [{"messages": each, "add_generation_prompt": prompted} for each, prompted in shapes]
    rendered = audit.tokenizer.render(chats, may_fail=True)
    prompt, asked, whole = (text.partition(QUESTION)[2] if isinstance(text, str) else "" for text in rendered)
    if prompt in ("", asked):
        return ""
    # The prompt may go on to open reasoning, and part from the turn in the middle of a marker.
    shared = shared_length(prompt, whole)
    start = next((m.start() for m in _MARKER.finditer(whole) if m.start() < shared < m.end()), shared)
    return whole[start:] if shared >= shared_length(prompt, asked) else ""


def _closing(audit: Audit, tail: str, opening: tuple[Token, ...]) -> tuple[Token, ...]:
    """Some templates open the next assistant turn unasked, and that header closes nothing."""
    ahead, header, _ = tail.partition("assistant")
    tokens = _tokens(audit, ahead)
    roles = {token.id for token in audit.tokenizer.roles.values()}
    if (opener := next((token for token in opening if token.id not in roles), None)) and opener in tokens[1:]:
        return tokens[: tokens.index(opener, 1)]
    return tokens[:-1] if header and len(tokens) > 1 else tokens


def _tokens(audit: Audit, text: str) -> tuple[Token, ...]:
    """The markers that a text spells. They are not encoded, since a tokenizer that splits them is another fault."""
    known = {t.text: t for t in (*audit.added, *audit.controls) if t.text.strip() and t.text in text}
    return tuple(known[found] for found in Spellings(known).within(text))
