"""Whether a call that the model writes as the template does gets back to the caller."""

import json
from collections.abc import Iterator
from typing import Any

from tokaudit import Failure, Finding, Kind, Severity, Use
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.tools import ToolSupport, after_question
from tokaudit.source.files.names import TOKENIZER_CONFIG
from tokaudit_corpora.chats import Chat, call, calling, chat, tool, user

from .hidden_tags import REMEDY, SCHEMA, TEMPLATE, declared_parser, with_step

CALL_TAGS_SPECIAL = Kind(
    "call-tags-special",
    Severity.WARNING,
    "The tags around a call are special, so `skip_special_tokens` strips them before a parser sees them.",
    REMEDY,
    detail="A warning where a pair of tags encloses the call, since parsers look for those in decoded text. A note "
    "where a control token only announces it, as in Mistral's formats, whose parsers expect that, or where the "
    "repository declares its own parser. Markers that plain turns have too, as in gpt-oss, are not judged.",
    affects=Use.CHAT,
)
PARSE_MISMATCH = Kind(
    "parse-mismatch",
    Severity.WARNING,
    "`parse_response` does not give back the call that the chat template wrote, so agents miss it or run another.",
    f"Make the {TEMPLATE} in {TOKENIZER_CONFIG} match the calls that the chat template writes.",
    detail=f"Tried where the repository declares a `{TEMPLATE}` or a `{SCHEMA}`, and the installed transformers can "
    "parse responses.",
    affects=Use.CHAT,
)
KINDS = (CALL_TAGS_SPECIAL, PARSE_MISMATCH)


def parsed_back(support: ToolSupport) -> Iterator[Finding]:
    chat_format, tokenizer = support.format, support.format.tokenizer
    if tokenizer.is_native or not (key := declared_parser(chat_format.audit)):
        return
    for each in map(chat_format.fitted, (support.lone_call, support.two_calls, _typed_call(support.as_string))):
        sent = _calls(each.messages[-1])
        if not support.keeps(each, *(f"datum_{number + 1}" for number in range(len(sent)))):
            continue
        prefix, response = _split(chat_format, each)
        keywords = {"prefix": prefix, "tools": each.keywords["tools"]} if key == TEMPLATE else {}
        parsed = tokenizer.parse_response(response, key, **keywords)
        chat_format.audit.measure(parses_responses=parsed is not None)
        if parsed is None:
            return
        if not isinstance(parsed, Failure) and _calls(json.loads(parsed)) == sent:
            continue
        if isinstance(parsed, Failure):
            outcome = f"fails ({parsed})"
        else:
            outcome = "gives other calls" if _calls(json.loads(parsed)) else "finds no call"
        given = "".join(f", {name}={value!r}" for name, value in keywords.items())
        python = f"{tokenizer.recipe.variable}.parse_response({response!r}{given})"
        python = f"__import__('json').dumps({python}, default=repr)"
        outdated = key == SCHEMA and isinstance(parsed, Failure) and TEMPLATE in parsed.message
        yield PARSE_MISMATCH(
            f"With the {key} in {TOKENIZER_CONFIG}, parse_response {outcome} on {each.shape} as the chat "
            "template writes it, so an agent cannot run what the model asked for.",
            fix=f"Add a {TEMPLATE}: the transformers releases that read it ignore {SCHEMA}." if outdated else "",
            subjects=[f"{chat_format.label}: {each.shape}"],
            at=chat_format.audit.files.locate(TOKENIZER_CONFIG, key),
            witness=with_step(chat_format.proof(each, (len(prefix), len(prefix + response))), "parsed", python, parsed),
        )
        return


def _typed_call(as_string: bool) -> Chat:
    values = {"field_1": "datum_1", "field_2": 4071, "field_3": True, "field_4": {"inner_1": ["datum_2"]}}
    types = zip(values, ("string", "integer", "boolean", "object"), strict=True)
    offered = tool(1, {name: {"type": kind, "description": "hint_1"} for name, kind in types})
    asked = calling(call(1, values, as_string=as_string))
    return chat("a call with arguments of several types", user(), asked, tools=[offered])


def _split(chat_format: Format, chat: Chat) -> tuple[str, str]:
    """The prompt, and what the model would write after it."""
    text = chat_format.text(chat) or ""
    prompt = chat_format.text(chat.first(1).prompted()) or ""
    cut = max(chat_format.shared_length(text, prompt), len(text) - len(after_question(text)))
    return text[:cut], text[cut:].rstrip()


def _calls(message: Any) -> list[tuple[Any, Any]]:
    """The name and the arguments of each call. A repository's parser may give any shape."""
    calls = message.get("tool_calls") if isinstance(message, dict) else None
    found = []
    for each in calls if isinstance(calls, list) else [calls] if calls else []:
        function = each.get("function", each) if isinstance(each, dict) else None
        fields = function if isinstance(function, dict) else {}
        found.append((fields.get("name"), _loaded(fields.get("arguments"))))
    return found


def _loaded(arguments: Any) -> Any:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments
