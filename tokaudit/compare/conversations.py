"""The conversations that could tell two chat templates apart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tokaudit.facts.audit import Audit
from tokaudit.source.files.vocabulary import Token
from tokaudit_corpora import chats
from tokaudit_corpora.chats import Chat, assistant, call, calling, chat, result, system, text_part, tool, user

MOST_SWITCHES, MOST_INLINE = 16, 100
_SCHEMAS: dict[str, dict[str, Any]] = {
    "an enum": {"type": "string", "enum": ["choice_1", "choice_2"], "default": "choice_1"},
    "a list": {"type": "array", "items": {"type": "integer", "description": "hint_1"}},
    "an object": {"type": "object", "properties": {"inner_1": {"type": "boolean"}}, "required": ["inner_1"]},
    "several types": {"type": ["string", "null"], "nullable": True},
    "a union": {"anyOf": [{"type": "string"}, {"type": "number"}]},
}
_VALUES = (None, True, 1.5, 'say "é" <b>\n', ["value_1"], {"inner_1": None})


def candidates(old: Audit, new: Audit) -> Iterator[Chat]:
    """Each shape with and without a generation prompt, and then the main ones under each switch of their templates."""
    shapes = [*chats.plain_chats(), *chats.system_chats(), *_messages(), *_tools(), *_reasoning(), *_parts()]
    yield from _both_endings([*shapes, *_sessions()])
    yield from _both_endings([each.in_parts() for each in _main_shapes()])
    for setting in _settings(old, new):
        yield from (each.using(**setting) for each in _both_endings(_main_shapes()))


def with_hard_content(added: Sequence[Token], texts: Sequence[str]) -> Iterator[Chat]:
    """Messages that hold these texts, calls and reasoning, and answers that spell markers, as datasets' do."""
    yield from (chat("a question", user(content=text)).prompted() for text in texts)
    yield from (*chats.tool_rounds(), *_reasoning())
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
    for text in (" text_1\n\ntext_2 \n", ""):
        yield chat("blanks", system(content=text), user(content=text), assistant(content=text))


def _tools() -> Iterator[Chat]:
    yield chat("a tool", user(), tools=[tool()])
    yield chat("two tools and a system message", system(), user(), tools=[tool(), tool(2)])
    yield chat("no parameters", user(), calling(call(arguments={})), tools=[tool(properties={})])
    for shape, schema in _SCHEMAS.items():
        yield chat(shape, user(), tools=[tool(properties={"field_1": schema})])
    shared: dict[str, Any] = {"$defs": {"kind_1": _SCHEMAS["an object"]}}
    yield chat("a reference", user(), tools=[tool(1, {"field_1": {"$ref": "#/$defs/kind_1"}}, **shared)])
    given: list[dict[str, Any]] = [*({"field_1": value} for value in _VALUES), {"field_2": 2, "field_1": 1}]
    for arguments in given:
        yield chat("arguments", user(), calling(call(arguments=arguments)), tools=[tool()])
    yield from chats.tool_rounds()
    yield from chats.tool_rounds(as_string=True)


def _sessions() -> Iterator[Chat]:
    """Every beginning of long sessions, with and without a system message.

    A template's code runs on what comes together, and its loops only show on several members. So each list and each
    object here has more than one, and each kind of turn comes first, last and in between.
    """
    tools = [_full_tool(1), _full_tool(2)]
    one, two = (call(number, {f"field_{number}": f"value_{number}", "field_3": "choice_1"}) for number in (1, 2))
    more = assistant(), user(2), assistant(2)
    sessions = [
        chat("a long conversation", user(), *more, user(3)),
        chat("tools that are not called", user(), *more, tools=tools),
        chat("calls in turn", user(), calling(one), result(), calling(two), result(2), *more, tools=tools),
        chat("calls at once", user(), calling(one, two), result(), result(2), *more, tools=tools),
        chat(
            "a call for each question", user(), calling(one), result(), *more[:2], calling(two), result(2), tools=tools
        ),
    ]
    for session in sessions:
        for count in range(1, len(session.messages) + 1):
            begun = session.first(count)
            yield from (begun, replace(begun, messages=(system(), *begun.messages)))


def _full_tool(number: int) -> dict[str, Any]:
    choice = {"type": "string", "description": "hint_3", "enum": ["choice_1", "choice_2"]}
    properties = {f"field_{number}": {"type": "string", "description": f"hint_{number}"}, "field_3": choice}
    optional = {"field_4": {"type": "integer", "description": "hint_4"}}
    return tool(number, properties | optional, required=list(properties))


def _reasoning() -> Iterator[Chat]:
    ways: list[dict[str, Any]] = [{field: "thought_1"} for field in ("reasoning_content", "reasoning", "thinking")]
    ways.append({"content": "<think>\nthought_1\n</think>\n\nanswer_1"})
    ways.append({"content": [{"type": "thinking", "thinking": "thought_1"}, text_part("answer_1")]})
    for way in ways:
        yield chat("reasoning", user(), assistant(**way))
        yield chat("earlier reasoning", user(), assistant(**way), user(2))
        round = chat("reasoning before a call", user(), calling(call(), **way), result(), tools=[tool()])
        yield from (round.first(2), round, round.then(assistant(2), user(2)))


def _parts() -> Iterator[Chat]:
    two = chat("two parts", user(content=[text_part("question_1"), text_part("question_2")]))
    yield from (two, two.then(assistant()))
    for role in ("system", "assistant"):
        yield chats.WITH_SYSTEM.in_parts(role)
    answered = chat("a result in parts", user(), calling(call()), tools=[tool()])
    yield answered.then(result()).in_parts("tool")
    for part in (part for kind in chats.MEDIA for part in chats.media_parts(kind)):
        yield chat("media", user(content=[part, text_part("question_1")]))
        yield chat("media twice", user(content=[text_part("question_1"), part, part]))
        yield answered.then(result(content=[part, text_part("result_1")]))
