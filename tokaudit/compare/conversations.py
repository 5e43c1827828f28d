"""The conversations that could tell two chat templates apart."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tokaudit.source.files.vocabulary import Token
from tokaudit_corpora import chats
from tokaudit_corpora.chats import Chat, assistant, call, calling, chat, result, system, text_part, tool, user

MOST_SWITCHES, MOST_VALUES, MOST_INLINE, LONGEST_SOURCE = 16, 6, 100, 500_000
_TAG = re.compile(r"\{[{%]((?:(?!\{[{%]).)*?)[%}]\}", re.DOTALL)
_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_VARIABLE = re.compile(r"(?<![\w.|])(?<!\| )(?<!is )(?<!is not )[a-z_]\w{2,40}\b(?!\s*\()")
_BOUND = re.compile(r"\b(?:set|for|macro \w+\() ?([\w, =]{1,200}?)(?: in |\s*=|\))")
_OPTIONAL = re.compile(r"\b(\w{3,40})(?: is (?:not )?(?:un)?defined| ?\| ?default)")
_NO_SWITCH = re.compile(
    r"and|not|for|set|elif|else|end\w+|macro|true|false|none|loop|break|continue|generation|filter|raw|\w+_token"
    r"|messages|tools|documents|add_generation_prompt"
    # `apply_chat_template` takes these for itself.
    r"|self|conversation|chat_template|tokenize|padding|truncation|max_length|continue_final_message|return_\w+"
)
_SCHEMAS: dict[str, dict[str, Any]] = {
    "an enum": {"type": "string", "enum": ["choice_1", "choice_2"], "default": "choice_1"},
    "a list": {"type": "array", "items": {"type": "integer", "description": "hint_1"}},
    "an object": {"type": "object", "properties": {"inner_1": {"type": "boolean"}}, "required": ["inner_1"]},
    "several types": {"type": ["string", "null"], "nullable": True},
    "a union": {"anyOf": [{"type": "string"}, {"type": "number"}]},
}
_VALUES = (None, True, 1.5, 'say "é" <b>\n', ["value_1"], {"inner_1": None})


def candidates(old: str, new: str) -> Iterator[Chat]:
    """Each shape with and without a generation prompt, and then the main ones under each switch of these sources."""
    shapes = [*chats.plain_chats(), *chats.system_chats(), *_messages(), *_tools(), *_reasoning(), *_parts()]
    yield from _both_endings(shapes)
    yield from _both_endings([each.in_parts() for each in _main_shapes()])
    for name, values in switches(old, new).items() if old != new else ():
        yield from (each.using(**{name: value}) for value in values for each in _both_endings(_main_shapes()))


def with_hard_content(added: Sequence[Token], texts: Sequence[str]) -> Iterator[Chat]:
    """Messages that hold these texts, calls and reasoning, and answers that spell markers, as datasets' do."""
    yield from (chat("a question", user(content=text)).prompted() for text in texts)
    yield from (*chats.tool_rounds(), *_reasoning())
    for token in sorted(added, key=lambda token: token.special)[:MOST_INLINE]:
        yield chat("an answer with a marker in it", user(), assistant(content=f"{token.text}answer_1"))


def switches(old: str, new: str) -> dict[str, list[Any]]:
    """The variables that a caller could set, with values to try. Those on a line that changed come first.

    The sources are hostile and this process is not confined, so Jinja never sees them.
    """
    old, new = old[:LONGEST_SOURCE], new[:LONGEST_SOURCE]
    tags = [[" ".join(tag.split()) for tag in _TAG.findall(source)] for source in (old, new)]
    changed = {*tags[0]} ^ {*tags[1]}
    code = "\n".join(sorted([*tags[0], *tags[1]], key=lambda tag: tag not in changed))
    bare = _STRING.sub("''", code)
    bound = {name for names in _BOUND.findall(bare) for name in re.findall(r"\w+", names)}
    bound -= {*_OPTIONAL.findall(bare)}
    bare = re.sub(r"\b\w+=(?!=)", "", bare)
    names = [
        name for name in dict.fromkeys(_VARIABLE.findall(bare)) if not (name in bound or _NO_SWITCH.fullmatch(name))
    ]
    return {name: [True, False, *_words_beside(name, code), "setting_1"] for name in names[:MOST_SWITCHES]}


def _words_beside(name: str, code: str) -> list[str]:
    """Such as the levels of `reasoning_effort`."""
    lines = (line for line in code.split("\n") if name in line)
    words = (word for line in lines for word in re.findall(r"""['"](\w{1,20})['"]""", line))
    return list(dict.fromkeys(words))[:MOST_VALUES]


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
    yield chat("two parts", user(content=[text_part("question_1"), text_part("question_2")]))
    for role in ("system", "assistant"):
        yield chats.WITH_SYSTEM.in_parts(role)
    answered = chat("a result in parts", user(), calling(call()), tools=[tool()])
    yield answered.then(result()).in_parts("tool")
    for part in (part for kind in chats.MEDIA for part in chats.media_parts(kind)):
        yield chat("media", user(content=[part, text_part("question_1")]))
        yield chat("media twice", user(content=[text_part("question_1"), part, part]))
        yield answered.then(result(content=[part, text_part("result_1")]))
