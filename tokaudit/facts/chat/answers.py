"""Finds the answers in a rendered conversation: all that the model writes, with its calls and the end of its turn.

The conversation is rendered a second time with a mark in place of what the others say. An answer then lies between two
marks, from an assistant's header to the last closing marker, whatever those others have typed.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tokaudit.programs.paths import Conversation
from tokaudit_corpora.chats import EXCHANGE, QUESTION, Chat, Message, assistant, call, calling, text_part, user

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

Span = tuple[int, int]
ANSWERING = ("assistant", "model")
MARK = "zq0turn0qz"
"""No filter changes it, and no text has it."""


@dataclass(frozen=True)
class Answers:
    headers: tuple[str, ...] = ()
    """What opens an assistant's turn, after a question and after a tool's result."""
    prompts: tuple[tuple[Mapping[str, Any], tuple[str, ...]], ...] = ()
    """For each setting of a switch that changes them, and last for none, the generation prompts and the headers."""
    closers: tuple[str, ...] = ()
    """The marker that ends an answer, and the one that ends a call."""
    repeats_header: bool = False
    """Whether the model itself writes a header within its turn, as between reasoning and the answer."""

    def spans(self, conversation: Conversation, text: str, skeleton: str) -> list[Span]:
        """The answers' places in a conversation's `text`. `skeleton` is that of the conversation `marked`."""
        spans: list[Span] = []
        turns, ends_open = list(self._turns(skeleton)), conversation["messages"][-1]["role"] in ANSWERING
        prompts = next((each for setting, each in self.prompts if setting.items() <= conversation.items()), ())
        for number, turn in enumerate(turns, 1):
            start = next(len(prompt) for prompt in prompts if turn.startswith(prompt))
            ends = [turn.rfind(closer) + len(closer) for closer in self.closers if closer in turn[start:]]
            end = max(ends, default=len(turn.rstrip()) if ends_open and number == len(turns) else 0)
            if end > start and (at := text.find(turn[:end], spans[-1][1] if spans else 0)) >= 0:
                spans.append((at + start, at + end))
        return spans

    def _turns(self, skeleton: str) -> Iterator[str]:
        for between in skeleton.split(MARK):
            for header in self.headers:
                between = between.replace(header, MARK + header, 1 if self.repeats_header else -1)
            yield from between.split(MARK)[1:]


def marked(conversation: Conversation) -> Conversation:
    """With a mark for each message but the answers and the opening system message, which may hold a switch."""
    # Some templates take only parts, and some others drop a result that is in parts.
    has_strings = any(isinstance(message.get("content"), str) for message in conversation["messages"])

    def replaced(index: int, message: Message) -> Message:
        if message["role"] in ANSWERING or (index == 0 and message["role"] == "system"):
            return message
        in_parts = isinstance(message.get("content"), list) and (message["role"] != "tool" or not has_strings)
        return {**message, "content": [text_part(MARK)] if in_parts else MARK}

    return {**conversation, "messages": [replaced(*each) for each in enumerate(conversation["messages"])]}


def answers_of(chat_format: "Format") -> Answers:
    if chat_format.is_stuck:
        return Answers()
    thinking = assistant(reasoning_content="thought_1", thinking="thought_1")
    called = QUESTION.then(calling(call(as_string=chat_format.tools.as_string)))
    returned = chat_format.tools.lone_result.using(add_generation_prompt=False)
    after_question = [EXCHANGE.then(user(2)), EXCHANGE, QUESTION.then(thinking), called]
    first = _header(chat_format, "question_1", QUESTION, after_question)
    later = _header(chat_format, "result_1", returned, [returned.then(assistant()), returned.then(thinking)])
    headers = [*filter(None, [first, "" if first in later else later])]

    def prompts(setting: Mapping[str, Any]) -> tuple[str, ...]:
        asked = {"question_1": QUESTION, "result_1": returned}
        given = (_after(chat_format, chat.prompted().using(**setting), marker) or "" for marker, chat in asked.items())
        found = {text[text.index(header) :].rstrip(" ") for text in given for header in headers if header in text}
        return tuple(sorted({*found, *headers}, key=lambda prompt: (-len(prompt), prompt)))

    usual = prompts({})
    settings = [(setting, prompts(setting)) for switch in chat_format.switches for setting in switch.settings]
    reasoned = _after(chat_format, QUESTION.then(thinking), "thought_1", "answer_1") or ""
    return Answers(
        tuple(headers),
        (*(each for each in settings if each[1] != usual), ({}, usual)),
        tuple(dict.fromkeys(_closers(chat_format, called, returned))),
        repeats_header=any(header in reasoned for header in headers),
    )


def _after(chat_format: "Format", chat: Chat, marker: str, until: str = "\0") -> str | None:
    _, found, rest = (chat_format.text(chat_format.given(chat)) or "").rpartition(marker)
    return rest.partition(until)[0] if found else None


def _shared(chat_format: "Format", texts: Sequence[str]) -> str:
    """What they all start with, less a marker in whose middle they part."""
    start = os.path.commonprefix(texts)  # noqa: RUF071
    return min((text[: chat_format.shared_length(text, start)] for text in texts), key=len)


def _header(chat_format: "Format", marker: str, asked: Chat, answered: Iterable[Chat]) -> str:
    """What stands between the last message of `asked` and every kind of answer, less what closes that message."""
    said = [text for each in answered if (text := _after(chat_format, each, marker, "answer_1"))]
    if not said or (closing := _after(chat_format, asked, marker)) is None:
        return ""
    prompt = _after(chat_format, asked.prompted(), marker)
    # The space before an answer is a part of its first token.
    gap = _shared(chat_format, [*said, prompt] if prompt and prompt != closing else said).rstrip(" ")
    start = len(_shared(chat_format, [gap, closing]))
    if not gap[start:].strip():  # It is written unasked, or what closes the message is all that there is.
        tags = chat_format.tags(gap)
        start = tags[1 if len(tags) > 2 else -1].start() if tags else 0
    return gap[start:].lstrip()


def _closers(chat_format: "Format", called: Chat, returned: Chat) -> Iterator[str]:
    def tags(chat: Chat, marker: str, until: str = "\0") -> list[str]:
        return [tag[0] for tag in chat_format.tags(_after(chat_format, chat, marker, until) or "")]

    opening = tags(EXCHANGE, "question_1", "answer_1")[1:]
    is_left_open = not tags(EXCHANGE, "answer_1")
    for marker, alone, followed, until in (
        ("answer_1", EXCHANGE, EXCHANGE.then(user(2)), "question_2"),
        ("datum_1", called, returned, "result_1"),
    ):
        last, earlier = tags(alone, marker), tags(followed, marker, until)
        # An EOS after the whole conversation, and a header that is written unasked, close no turn.
        both = list(os.path.commonprefix([last, earlier]) if earlier else last)  # noqa: RUF071
        if is_left_open:  # The model stops at the marker that opens the next turn.
            yield from earlier[len(both) :][:1]
        elif not both:
            yield from (*last[:1], *earlier[:1])
        else:
            yield next(tag for index, tag in reversed(list(enumerate(both))) if not index or tag not in opening)
