"""What ends an assistant's turn, found by rendering conversations, and which ids stop generation."""

import re
from dataclasses import dataclass
from typing import Any

from tokaudit import Audit, Conversation, Token, Use

from ..ids.config_ids import TOKENIZER_CONFIG, Names, Setting, settings

QUESTION, ANSWER, SEQUEL = "Ping", "Pong", "Again"
_STOPS_AT = "stops_at_"
_ASKED = [{"role": "user", "content": QUESTION}]
_ANSWERED = [*_ASKED, {"role": "assistant", "content": ANSWER}]
_CALL = {"id": "call00001", "type": "function", "function": {"name": "play", "arguments": {"move": ANSWER}}}
_CALLED: list[dict[str, Any]] = [*_ASKED, {"role": "assistant", "content": "", "tool_calls": [_CALL]}]


@dataclass(frozen=True)
class Ending:
    turn: str
    conversation: Conversation
    tokens: tuple[Token, ...]
    """What closes the turn, in order. Generation ends in time if it stops at any of them."""
    before: tuple[Token, ...] = ()
    """What the model has to write ahead of its answer."""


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
    rendered = tokenizer.render([*chats, QUESTION], may_fail=True)
    last, middle, called, prompt, asked = (text if isinstance(text, str) else "" for text in rendered)
    if ANSWER not in last:
        return []
    head, _, tail = last.rpartition(ANSWER)
    closing = _closing(audit, tail)
    between = _tokens(audit, middle.partition(ANSWER)[2].partition(SEQUEL)[0])
    # A template that ignores add_generation_prompt is `chat-template`'s to report.
    is_prompted = prompt not in ("", asked) and head.startswith(prompt)
    before = _tokens(audit, head.removeprefix(prompt)) if is_prompted else ()
    if not tail.strip():  # The next turn's opening is all that ends this one.
        return [Ending("an answer", chats[1], between[:1], before)]
    if not closing:
        return []
    # An EOS that follows only the last turn ends the conversation: the model does not write it after each answer.
    always = tuple(token for token, other in zip(closing, between, strict=False) if token == other)
    found = [Ending("an answer", chats[0], always if closing[:1] == between[:1] else closing, before)]
    after_call = _closing(audit, called.rpartition(ANSWER)[2]) if ANSWER in called else ()
    if after_call and after_call[-1] in audit.controls and not {*after_call} & {*found[0].tokens}:
        found.append(Ending("a tool call", chats[2], after_call))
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


def _closing(audit: Audit, tail: str) -> tuple[Token, ...]:
    """Some templates open the next assistant turn unasked, and that header closes nothing."""
    ahead, header, _ = tail.partition("assistant")
    tokens = _tokens(audit, ahead)
    return tokens[:-1] if header and len(tokens) > 1 else tokens


def _tokens(audit: Audit, text: str) -> tuple[Token, ...]:
    """The markers that a text spells. They are not encoded, since a tokenizer that splits them is another fault."""
    known = {t.text: t for t in (*audit.added, *audit.controls) if t.text.strip() and t.text in text}
    pattern = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    return tuple(known[found] for found in re.findall(pattern, text)) if known else ()
