"""Which of a runtime's tool and reasoning parsers give back what the chat template writes for the model."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tokaudit import Audit, Failure, Finding, Kind, Severity, Use, Witness, listed, printing
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.reasoning import THOUGHT
from tokaudit.programs.inference import RunningRuntime
from tokaudit.programs.probing.witnesses import row
from tokaudit.programs.replies import is_text, list_of
from tokaudit.report.formats.runtimes import PARSER_FLAGS
from tokaudit_corpora.chats import EXCHANGE, QUESTION, Chat, call, calling, chat, tool, user
from tokaudit_corpora.requests import HARD

from .wording import about

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_ARGUMENTS: dict[str, list[dict[str, Any]]] = {
    "a plain call": [{"field_1": "datum_1"}],
    "a call with a number, a boolean, a list and an object": [
        {"field_1": 4071, "field_2": 0.5, "field_3": False, "field_4": [1, 2], "field_5": {"key_1": "datum_2"}}
    ],
    "a call with quotes, a backslash and a line break": [{"field_1": f"datum_1{HARD}"}],
    "a call whose text looks like a number": [{"field_1": "4071"}],
    "a call with no arguments": [{}],
    "two calls at once": [{"field_1": "datum_1"}, {"field_2": "datum_2"}],
}

NO_PARSER = Kind(
    "no-parser",
    Severity.WARNING,
    "No parser of a runtime gives back the calls or the reasoning that the template writes, so clients get other ones.",
    "Write them as a model that the runtime has a parser for does, or publish a parser plugin with the model.",
    detail="Each parser of vLLM or SGLang is given the template's own calls and reasoning as ids, whole and streamed. "
    "The table of runtimes names those that give back exactly what was sent.",
    affects=Use.CHAT,
)


@dataclass(frozen=True)
class Answer:
    """A turn of the model's, and what a client should get for it."""

    shape: str
    asked: Chat
    prompt: str
    texts: tuple[str, ...]
    """What the model writes. There are two where it is open which of the last markers end the turn."""
    expected: dict[str, Any]
    streamed: bool = False


def parsers(audit: Audit, runtime: RunningRuntime, cells: dict[str, Any]) -> Iterator[Finding]:
    formats = [each for each in audit.chat.formats if not each.is_stuck]
    is_own_format = not runtime.has_chat and bool(audit.declared.templates)
    if is_own_format or not (formats and hasattr(runtime.declaration.driver, "parse")):
        return
    (names,) = runtime.run("parsers", [None], list_of(list_of(is_text)))
    if isinstance(names, Failure):
        return audit.block(f"{runtime.title} does not list its parsers: {names}. Name a release that tokaudit knows.")
    with_tools = next((each for each in formats if each.gets_tools), formats[0])
    found: dict[str, list[str]] = cells.setdefault("parsers", {})
    for field, answers, offered in (
        ("reasoning", _thoughts(formats[0]), names[1]),
        ("tool", _calls(with_tools), names[0]),
    ):
        if not (tried := list(answers)):
            continue
        if audit.snapshot.is_lone_template:
            audit.caveat("A template alone has no ids, so parsers were not tried on streams.")
        else:
            tried += [replace(each, streamed=True) for each in tried]
        # Some formats put calls inside a frame that only the reasoning parser takes off.
        beside = [None, *found.get("reasoning", ())[:1]] if field == "tool" else [None]
        chosen = [{"reasoning": other, field: name} for other in beside for name in offered]
        best, failed = _narrowed(runtime, chosen, tried)
        first = runtime.run("parse", [_request(each, tried[0], tried[0].texts[0]) for each in chosen], is_text)
        if failed and (absent := {str(each[field]) for each, got in zip(chosen, first, strict=True) if got == ""}):
            audit.caveat(
                f"{runtime.name} lacks the packages for these parsers, which were not tried: {listed(sorted(absent))}."
            )
        found[field] = [] if failed else list(dict.fromkeys(str(each[field]) for each in best))
        if failed:
            yield _finding(runtime, with_tools.at, field, best if failed is not tried[0] else [], failed)


def _narrowed(
    runtime: RunningRuntime, chosen: list[dict[str, Any]], answers: Sequence[Answer]
) -> tuple[list[dict[str, Any]], Answer | None]:
    """The parsers that read the most of these answers in a row, and the first one that none of them reads."""
    for answer in answers:
        if not (reading := [each for each in chosen if _reads(runtime, each, answer)]):
            return chosen, answer
        chosen = reading
    return chosen, None


def _reads(runtime: RunningRuntime, chosen: dict[str, Any], answer: Answer) -> bool:
    results = runtime.run("parse", [_request(chosen, answer, text) for text in answer.texts], is_text)
    return any(answer.expected.items() <= _message(got).items() for got in results if got and isinstance(got, str))


def _request(chosen: dict[str, Any], answer: Answer, text: str) -> dict[str, Any]:
    asked = answer.asked.conversation
    return {"chat": asked, "prompt": answer.prompt, "answer": text, "streamed": answer.streamed, **chosen}


def _message(parsed: str) -> dict[str, Any]:
    """Calls are JSON text, in which `0` is not `false`."""
    fields = json.loads(parsed)
    for each in fields["calls"]:
        with suppress(ValueError):
            each["arguments"] = json.loads(each["arguments"])
    texts = {key: fields[key].strip() for key in ("reasoning", "content")}
    return texts | {"calls": json.dumps(fields["calls"], sort_keys=True)}


def _finding(runtime: RunningRuntime, at: Any, field: str, nearest: list[dict[str, Any]], answer: Answer) -> Finding:
    what = f"{answer.shape}{' when it streams' * answer.streamed}"
    rows: dict[str, Any] = {"decoded": {"the model writes": answer.texts[0]}}
    lines = [printing("the model writes", repr(answer.texts[0]))]
    if nearest:
        request, label = _request(nearest[0], answer, answer.texts[0]), nearest[0][field]
        (got,) = runtime.run("parse", [request], is_text)
        rows |= {key: rows.get(key, {}) | value for key, value in row(label, got).items()}
        lines = [runtime.setup, *lines, printing(label, f"runtime.parse(**{request!r})", isinstance(got, Failure))]
        what += f". Simpler ones are read by {listed(dict.fromkeys(each[field] for each in nearest))}"
    witness = Witness(messages=list(answer.asked.messages), **rows, script="\n".join(lines))
    return about(
        runtime,
        NO_PARSER,
        f"has no {PARSER_FLAGS[field]} that reads {what}",
        witness,
        [f"{runtime.name} {field}"],
        at=at,
    )


def _calls(chat_format: Format) -> Iterator[Answer]:
    support = chat_format.tools
    for shape, values in _ARGUMENTS.items() if support.forms else ():
        numbered = list(enumerate(values, 1))
        typed = [{key: _schema(value) for key, value in each.items()} for each in values]
        calls = [call(number, each, as_string=support.as_string) for number, each in numbered]
        given = chat(shape, user(), calling(*calls), tools=[tool(*each) for each in enumerate(typed, 1)])
        expected = [{"name": f"function_{number}", "arguments": each} for number, each in numbered]
        if len(values) == 1 or support.takes_parallel_calls:
            yield from _written(chat_format, shape, given, {"calls": json.dumps(expected, sort_keys=True)})


def _schema(value: Any) -> dict[str, Any]:
    """Parsers of formats without quotes take each value's type from it."""
    inner: dict[str, Any] = {"items": _schema(value[0])} if isinstance(value, list) else {}
    inner |= {"properties": {key: _schema(each) for key, each in value.items()}} if isinstance(value, dict) else {}
    return {"type": _TYPES[type(value)], "description": "hint_1", **inner}


def _thoughts(chat_format: Format) -> Iterator[Answer]:
    """Under the first setting with which the prompt leads into the reasoning that the template writes."""
    support = chat_format.reasoning
    settings = sorted(support.settings, key=lambda each: True not in each.values())
    for given in (way.added_to(EXCHANGE).using(**setting) for way in support.known for setting in settings):
        prompt = chat_format.text(QUESTION.using(**given.keywords).prompted()) or ""
        for answer in _written(chat_format, "reasoning", given, {"reasoning": THOUGHT, "content": "answer_1"}):
            if THOUGHT in answer.texts[0] and answer.prompt.rstrip() == prompt.rstrip():
                hard = tuple(text.replace("_1", f"_1{HARD}") for text in answer.texts)
                expected = {key: value + HARD for key, value in answer.expected.items()}
                yield from (answer, replace(answer, shape="reasoning with quotes", texts=hard, expected=expected))
                return


def _written(chat_format: Format, shape: str, given: Chat, expected: dict[str, Any]) -> Iterator[Answer]:
    asked = given.first(1).prompted()
    if not ((whole := chat_format.text(given)) and (prompt := chat_format.text(asked))):
        return
    # Some templates list tools only while an answer is due, so the turn is found by what follows the question.
    (head, question, opened), turn = prompt.rpartition("question_1"), whole.rpartition("question_1")[2]
    cut = chat_format.shared_length(turn, opened)
    text, end = turn[cut:].rstrip(), chat_format.turns.after_answer.strip() if chat_format.turns else ""
    less_last = [text[: tag.start()] for tag in chat_format.tags(text) if tag.end() == len(text)]
    texts = dict.fromkeys([*less_last, text.removesuffix(end)])
    yield Answer(shape, asked, head + question + turn[:cut], tuple(texts), expected)
