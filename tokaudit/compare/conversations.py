"""The conversations that could tell two chat templates apart."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tokaudit.facts.audit import Audit
from tokaudit.facts.chat.words import words_of
from tokaudit.source.files.vocabulary import Token
from tokaudit_corpora import chats, requests
from tokaudit_corpora.chats import Chat, assistant, call, calling, chat, result, system, text_part, tool, user

MOST_SWITCHES, MOST_INLINE = 16, 100


def candidates(old: Audit, new: Audit) -> Iterator[Chat]:
    """Each shape with and without a generation prompt, and then the main ones under each switch of their templates."""
    bases = [*requests.conversations(), *requests.offers(), *requests.rounds()]
    words = [word for audit in (old, new) for each in audit.declared.templates for word in words_of(each).compared]
    usual = (each for each in bases if each.traits <= {requests.TOOLS})
    others = [*requests.variations(usual, parts=requests.ROLES, thought="reasoning_content")]
    others += [*requests.definitions(words), *requests.values()]
    yield from _both_endings([*(each.chat for each in bases), *_messages(), *_reasoning(), *_media()])
    yield from (each.chat for each in others)
    yield from _both_endings([each.in_parts() for each in _main_shapes()])
    for setting in _settings(old, new):
        yield from (each.using(**setting) for each in _both_endings(_main_shapes()))


def with_hard_content(added: Sequence[Token], texts: Sequence[str]) -> Iterator[Chat]:
    """Messages that hold these texts, calls and reasoning, and answers that spell markers, as datasets' do."""
    yield from (chat("a question", user(content=text)).prompted() for text in texts)
    yield from (*(each.chat for each in requests.rounds()), *_reasoning())
    for token in sorted(added, key=lambda token: token.special)[:MOST_INLINE]:
        yield chat("an answer with a marker in it", user(), assistant(content=f"{token.text}answer_1"))


def _settings(old: Audit, new: Audit) -> list[dict[str, Any]]:
    """Each value that a switch may expect, and one that it does not. Switches in a tag that changed come first."""
    before, after = ([each.source for each in audit.declared.templates] for audit in (old, new))
    if before == after:
        return []
    values: dict[str, list[Any]] = {}
    for switch in (*old.chat.switches, *new.chat.switches):
        values.setdefault(switch.name, [True, False]).extend(switch.values)
    edited = {*"".join(before).split("{")} ^ {*"".join(after).split("{")}
    words = {*re.findall(r"\w+", " ".join(edited))}
    names = sorted(values, key=lambda name: name not in words)[:MOST_SWITCHES]
    return [{name: value} for name in names for value in (*values[name], "setting_1")]


def _both_endings(shapes: Sequence[Chat]) -> Iterator[Chat]:
    return (each.using(add_generation_prompt=on) for each in shapes for on in (False, True))


def _main_shapes() -> list[Chat]:
    thought = assistant(reasoning_content="thought_1")
    return [
        chats.QUESTION,
        chats.WITH_SYSTEM,
        chat("reasoning", user(), thought),
        chat("earlier reasoning", user(), thought, user(2)),
        chat("a round of tools", user(), calling(call(), reasoning_content="thought_1"), result(), tools=[tool()]),
    ]


def _messages() -> Iterator[Chat]:
    yield chat("a developer message", system(role="developer"), user())
    yield chat("named speakers", user(name="name_1"), assistant(name="name_2"))
    yield chat("documents", user(), documents=[{"title": "title_1", "text": "passage_1"}])
    spec = {"type": ["string", "null"], "nullable": True, "default": "choice_1"}
    yield chat("a default", user(), tools=[tool(properties={"field_1": spec})])
    yield chat("unsorted arguments", user(), calling(call(arguments={"field_2": 2, "field_1": 1})), tools=[tool()])
    for text in (" text_1\n\ntext_2 \n", ""):
        yield chat("blanks", system(content=text), user(content=text), assistant(content=text))


def _reasoning() -> Iterator[Chat]:
    ways: list[dict[str, Any]] = [{field: "thought_1"} for field in ("reasoning_content", "reasoning", "thinking")]
    ways.append({"content": "<think>\nthought_1\n</think>\n\nanswer_1"})
    ways.append({"content": [{"type": "thinking", "thinking": "thought_1"}, text_part("answer_1")]})
    for way in ways:
        yield chat("reasoning", user(), assistant(**way))
        yield chat("earlier reasoning", user(), assistant(**way), user(2))
        round = chat("reasoning before a call", user(), calling(call(), **way), result(), tools=[tool()])
        yield from (round.first(2), round, round.then(assistant(2), user(2)))


def _media() -> Iterator[Chat]:
    answered = chat("a result with media", user(), calling(call()), tools=[tool()])
    for part in (part for kind in chats.MEDIA for part in chats.media_parts(kind)):
        yield chat("media", user(content=[part, text_part("question_1")]))
        yield chat("media twice", user(content=[text_part("question_1"), part, part]))
        yield answered.then(result(content=[part, text_part("result_1")]))
