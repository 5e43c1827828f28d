"""Whether a call that the model writes as the template does gets back to the caller."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tokaudit import Audit, Failure, Finding, Kind, Severity, Use, Witness, listed, printing
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.tools import ToolSupport, after_question
from tokaudit.source.files.names import TOKENIZER_CONFIG
from tokaudit_corpora.chats import TWO_EXCHANGES, Chat, call, calling, chat, tool, user

from .balance import are_pair

TEMPLATE, SCHEMA = "response_template", "response_schema"

CALL_TAGS_SPECIAL = Kind(
    "call-tags-special",
    Severity.WARNING,
    "The tags around a call are special, so `skip_special_tokens` strips them before a parser sees them.",
    'Set "special": false on each, and take them off the lists of special tokens. If they must stay special, declare '
    f"a {TEMPLATE} in {TOKENIZER_CONFIG}, and serve with skip_special_tokens=False.",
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


def special_tags(support: ToolSupport) -> Iterator[Finding]:
    chat_format, tokenizer = support.format, support.format.tokenizer
    audit, lone = chat_format.audit, chat_format.fitted(support.lone_call)
    if not (tokenizer.traits.encodes and audit.traits.hides_special):
        return
    written = after_question(chat_format.text(lone) or "")
    plain = chat_format.text(TWO_EXCHANGES) or after_question(
        chat_format.text(TWO_EXCHANGES.using(**lone.keywords)) or ""
    )
    own = [tag for tag in chat_format.tags(written) if tag[0] not in plain]
    before = [tag[0] for tag in own if tag.start() < written.find("value_1")]
    # A tag after the call that closes nothing ends the turn, and is meant to be special.
    closing = [tag[0] for tag in own[len(before) :] if any(are_pair(each, tag[0]) for each in before)]
    ids = {token.text: token.id for token in audit.added}
    names = [each for each in dict.fromkeys([*before, *closing]) if each in ids]
    decoded = tokenizer.decode([[ids[each]] for each in names], may_fail=True, skip_special_tokens=True)
    hidden = [name for name, text in zip(names, decoded, strict=True) if isinstance(text, str) and name not in text]
    if not hidden:
        return
    encloses = any(each == end or are_pair(each, end) for each in hidden for end in closing)
    warns = encloses and not _declared(audit)
    witness = chat_format.proof(lone, _first(chat_format.text(lone) or "", hidden))
    (stripped,) = tokenizer.roundtrip([written], may_fail=True, skip_special_tokens=True)
    python = tokenizer.recipe.expression("roundtrip", repr(written), {"skip_special_tokens": True})
    yield CALL_TAGS_SPECIAL(
        f"A tool call is marked with {listed(hidden)}, which {'is' if len(hidden) == 1 else 'are'} special, so "
        "decoding with skip_special_tokens, as servers do by default, leaves a parser no sign of the call.",
        fix="" if warns else "Serve with skip_special_tokens=False, or with a parser that reads ids.",
        severity=Severity.WARNING if warns else Severity.NOTE,
        subjects=hidden,
        at=audit.declared.locate(hidden[0]),
        witness=_with(witness, "skip_special_tokens", python, stripped),
    )


def parsed_back(support: ToolSupport) -> Iterator[Finding]:
    chat_format, tokenizer = support.format, support.format.tokenizer
    if tokenizer.is_native or not (key := _declared(chat_format.audit)):
        return
    for each in map(chat_format.fitted, (support.lone_call, support.two_calls, _typed_call(support.as_string))):
        sent = _calls(each.messages[-1])
        if not support.keeps(each, *(f"value_{number + 1}" for number in range(len(sent)))):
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
            witness=_with(chat_format.proof(each, (len(prefix), len(prefix + response))), "parsed", python, parsed),
        )
        return


def _declared(audit: Audit) -> str | None:
    return next((key for key in (TEMPLATE, SCHEMA) if audit.files.get(TOKENIZER_CONFIG, key)), None)


def _first(text: str, tags: list[str]) -> tuple[int, int]:
    """The first of these tags in the call. The instructions may quote it too."""
    start = text.find(tags[0], text.find("question_1"))
    return start, start + len(tags[0])


def _typed_call(as_string: bool) -> Chat:
    values = {"field_1": "value_1", "field_2": 4071, "field_3": True, "field_4": {"inner_1": ["value_2"]}}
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


def _with(witness: Witness, label: str, python: str, outcome: str | Failure) -> Witness:
    """The proof, with one more step."""
    script = f"{witness.script}\n{printing(label, python, isinstance(outcome, Failure))}"
    if isinstance(outcome, Failure):
        return replace(witness, errors={**witness.errors, label: str(outcome)}, script=script)
    return replace(witness, decoded={**witness.decoded, label: outcome}, script=script)
