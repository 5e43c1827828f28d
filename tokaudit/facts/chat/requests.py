"""The requests that one format is sent, chosen by what it supports, and what it makes of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tokaudit.facts.chat.reasoning import FIELDS
from tokaudit.programs.failure import Failure
from tokaudit_corpora import requests
from tokaudit_corpora.chats import QUESTION, Chat, Message, said
from tokaudit_corpora.requests import TOOLS, Request, request

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

STUCK = ("hang", "crash", "TimeoutError", "MemoryError")
"""The causes of a rendering that never ends."""
PROSE, CORPUS = "prose", "corpus"
"""The traits of a conversation that has real text in place of markers, and of one of the user's."""
PROSE_SHAPES = {
    "multilingual": "a conversation in several scripts",
    "code": "a conversation with code",
    "long-message": "a long message",
    "long-history": "a long conversation",
}


def is_plain(sent: Request) -> bool:
    """Whether every chat model meets such a conversation. It may start with a system message."""
    return sent.traits <= {PROSE, *PROSE_SHAPES}


def is_prompted(chat: Chat) -> bool:
    return bool(chat.keywords.get("add_generation_prompt"))


def after(message: Message, rendered: str) -> str | None:
    """What follows this message's text, if that is there."""
    _, found, rest = rendered.rpartition(said(message)[-1])
    return rest if found else None


@dataclass
class Requests:
    format: "Format"

    @cached_property
    def rows(self) -> list[tuple[Request, str | Failure]]:
        """Simplest first. They end where the template hangs, since each further one could cost another wait."""
        chat_format = self.format
        rows: list[tuple[Request, str | Failure]] = []
        for stage in [[request(QUESTION)]] if chat_format.is_stuck else self._stages():
            sent = [each.mapped(lambda chat: chat_format.fitted(chat_format.given(chat))) for each in stage]
            twins = [twin for each in sent for twin in (each.like, each.unlike) if twin]
            rows += zip(sent, chat_format.render([*(each.chat for each in sent), *twins]), strict=False)
            if any(isinstance(why, Failure) and why.cause in STUCK for _, why in rows):
                break
        return sorted(rows, key=lambda row: (len(row[0].traits), len(row[0].turns), len(str(row[0].chat.messages))))

    @cached_property
    def rendered(self) -> list[tuple[Request, str]]:
        return [(sent, text) for sent, text in self.rows if isinstance(text, str)]

    @cached_property
    def plain(self) -> list[tuple[Chat, str]]:
        return [(sent.chat, text) for sent, text in self.rendered if is_plain(sent)]

    def _stages(self) -> Iterator[list[Request]]:
        chat_format, tools = self.format, self.format.tools
        own = chat_format.words
        optional = own.variables if chat_format.label == "default" else ()  # A named template is chosen for its inputs.
        yield (bases := requests.conversations([*own.compared, *own.cuts, *optional]))
        if chat_format.gets_tools:
            rounds = requests.rounds(as_string=tools.as_string)
            # A template that knows no tools is shown one round, since it may pass results on.
            yield (offers := requests.offers()[: None if tools.lists_tools else 1]) + rounds[:2]
            words = [*own.compared, *own.keys]
            if tools.lists_tools:
                bases += offers
                yield [*requests.definitions(words)]
            if tools.forms:
                bases += rounds
                yield [*requests.values(words, as_string=tools.as_string), *rounds[2:]]
            elif chat_format.reads("tool"):
                bases.append(rounds[1])
                yield rounds[2:]
        thought = next((key for key in FIELDS if key in own.keys), FIELDS[0])
        roles = requests.ROLES if chat_format.takes_parts else requests.ROLES[:1]
        usual = (each for each in bases if each.traits <= {TOOLS})
        yield [*requests.variations(usual, parts=roles, thought=thought)]
        yield [*self._prose()]

    def _prose(self) -> Iterator[Request]:
        audit = self.format.audit
        scale = 10 if audit.options.deep else 1
        roles = ("user", "assistant")
        history = [{"role": roles[at % 2], "content": f"This is turn {at} of many."} for at in range(40 * scale + 1)]
        long = [{"role": "user", "content": "Read on. " * 1000 * scale + "The end."}]
        given = audit.conversations | {"long-message": {"messages": long}, "long-history": {"messages": history}}
        for name, conversation in given.items():
            whole = Chat.of(PROSE_SHAPES.get(name, "a conversation of your corpus"), conversation)
            is_own, has_tools = name.startswith("corpus-"), "tools" in whole.keywords
            if not (is_own or name in PROSE_SHAPES) or (has_tools and not self.format.gets_tools):
                continue
            keywords = {key: value for key, value in whole.keywords.items() if key != "add_generation_prompt"}
            traits = PROSE, CORPUS if is_own else name, *[TOOLS] * has_tools
            for count, message in enumerate(whole.messages, 1):
                if message["role"] != "system" and (count <= 7 or count == len(whole.messages)):
                    yield request(replace(whole.first(count), keywords=keywords), *traits)
