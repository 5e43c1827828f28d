"""Whether a call in the history is written as the model wrote it. The model imitates what it reads there."""

import json
import re
from collections.abc import Iterator

from tokaudit import Finding, Kind, Severity, Use, listed
from tokaudit.facts.chat.format import Format, Span
from tokaudit.facts.chat.tools import ONE_TOOL, ToolSupport, after_question
from tokaudit_corpora.chats import Chat, calling, result

from .tool_probes import EMPTY, NESTED, NULL, TEXT, UNDESCRIBED, VALUES, passing

ARGUMENTS_ENCODED_TWICE = Kind(
    "arguments-encoded-twice",
    Severity.WARNING,
    "Arguments given as a JSON string come out quoted and escaped, and the model imitates that in its next call.",
    "Write arguments that are already a string as they are. "
    "In Jinja: {{ arguments if arguments is string else arguments | tojson }}",
    detail="The OpenAI API sends arguments as a JSON string, and so do data sets that were logged from it.",
    affects=Use.CHAT,
)
ARGUMENTS_DROPPED = Kind(
    "arguments-dropped",
    Severity.WARNING,
    "A call is written without some of its arguments, so the model reads another call than it made.",
    "Write every argument, of any type and also when it is false or empty. Refuse a form that the template cannot "
    "write with raise_exception.",
    affects=Use.CHAT,
)
ARGUMENTS_MALFORMED = Kind(
    "arguments-malformed",
    Severity.WARNING,
    "Arguments come out as a Python dict or as broken JSON, and the model imitates that in its next call.",
    "Write objects with `| tojson`, empty ones too. Write a JSON string with no braces around it, or refuse it with "
    "raise_exception.",
    detail="Python's spelling is healthy in a format whose calls are Python, as in `name(key=value)`.",
    affects=Use.CHAT,
)
NULL_AS_NONE = Kind(
    "null-as-none",
    Severity.WARNING,
    "A null is printed as Python's `None`, which the model reads as text and learns to write.",
    "Write values other than text with `| tojson`, and nothing for null content. In Jinja: {{ message.content or '' }}",
    detail="The OpenAI API gives a message with calls null content. `None` is healthy as an argument in a format "
    "whose calls are Python.",
    affects=Use.CHAT,
)
KINDS = (ARGUMENTS_ENCODED_TWICE, ARGUMENTS_DROPPED, ARGUMENTS_MALFORMED, NULL_AS_NONE)

_ESCAPED = re.compile(r'"?\{\\+"key_1\\+".*?\}"?')
_REPR = re.compile(r"\{'key_\d': [^{}]*\}")
_DOUBLE_BRACES = re.compile(r"\{\s*" + re.escape(json.dumps(TEXT.arguments)) + r"\s*\}")
_NO_VALUE = re.compile(r'"\w+":\s*[,}]')
_NONE = re.compile(r"None(?![a-z])")


def faulty_arguments(support: ToolSupport) -> Iterator[Finding]:
    support.format.accepted(passing(values, form) for form in support.forms for values in VALUES)  # In one batch.
    yield from _encoded_twice(support)
    yield from _dropped(support)
    yield from _malformed(support)


def printed_nulls(support: ToolSupport) -> Iterator[Finding]:
    chat_format, lone = support.format, support.lone_call
    question, asked = lone.messages
    no_content = Chat(
        "null content beside a call", (question, calling(*asked["tool_calls"], content=None)), lone.keywords
    )
    no_result = Chat("a null result", (*lone.messages, result(content=None)), lone.keywords).prompted()
    pairs = [(no_content, lone), (no_result, support.lone_result), (UNDESCRIBED, ONE_TOOL)]
    # Where all the arguments are a Python dict, that is the finding.
    if False in support.forms and not _is_python(support) and not _match(chat_format, passing(TEXT, False), _REPR):
        pairs.append((passing(NULL, False), passing(TEXT, False)))
    chat_format.accepted(each for pair in pairs for each in pair)
    if found := [(chat, span) for chat, twin in pairs if (span := _new_none(chat_format, chat, twin))]:
        yield _finding(
            NULL_AS_NONE,
            chat_format,
            found,
            "prints Python's None for {shapes}, which the model reads as text and learns to write",
        )


def _encoded_twice(support: ToolSupport) -> Iterator[Finding]:
    spans = {form: _match(support.format, passing(TEXT, form), _ESCAPED) for form in support.forms}
    if found := [(passing(TEXT, form), span) for form, span in spans.items() if span]:
        given = "a dict" if spans.get(False) else "a JSON string, as the OpenAI API sends them"
        yield _finding(
            ARGUMENTS_ENCODED_TWICE,
            support.format,
            found,
            f"quotes and escapes arguments that are given as {given}, and the model imitates that in its next call",
        )


def _dropped(support: ToolSupport) -> Iterator[Finding]:
    found = []
    for form in support.forms:
        for values in VALUES:
            if (text := support.format.text(chat := passing(values, form))) is None:
                continue
            if not all(re.search(each, after_question(text), re.DOTALL) for each in values.needs):
                place = (
                    text.rfind("function_1") + len("function_1") if "function_1" in after_question(text) else len(text)
                )
                found.append((chat, (place, place)))
                if values is TEXT:  # The rest follows from it.
                    break
    if support.forms == [False] and (text := support.format.text(chat := passing(TEXT, True))):  # The whole call.
        found.append((chat, (len(text), len(text))))
    if found:
        yield _finding(
            ARGUMENTS_DROPPED,
            support.format,
            found,
            "silently drops part of a call, so the model reads another call than it made. It shows on {shapes}",
        )


def _malformed(support: ToolSupport) -> Iterator[Finding]:
    rules = [(passing(TEXT, True), _DOUBLE_BRACES, "in two pairs of braces")]
    rules += [(passing(EMPTY, False), _NO_VALUE, "as JSON that lacks a value")]
    if not _is_python(support):
        rules = [*((passing(each, False), _REPR, "as a Python dict") for each in (TEXT, NESTED)), *rules]
    if found := [(chat, span, how) for chat, rule, how in rules if (span := _match(support.format, chat, rule))]:
        how = found[0][2]
        yield _finding(
            ARGUMENTS_MALFORMED,
            support.format,
            [(chat, span) for chat, span, _ in found],
            f"writes arguments {how}, and the model imitates that in its next call. It shows on {{shapes}}",
        )


def _is_python(support: ToolSupport) -> bool:
    return bool(re.search(r"function_1\(\s*key_1\s*=", support.format.text(passing(TEXT, False)) or ""))


def _match(chat_format: Format, chat: Chat, pattern: re.Pattern[str]) -> Span | None:
    text = chat_format.text(chat) or ""
    found = pattern.search(text, len(text) - len(after_question(text)))
    return found.span() if found else None


def _new_none(chat_format: Format, chat: Chat, twin: Chat) -> Span | None:
    """Where `None` stands in a conversation with a null, and not in its twin with a value."""
    text, other = chat_format.text(chat), chat_format.text(twin)
    if text is None or other is None or len(found := list(_NONE.finditer(text))) <= len(_NONE.findall(other)):
        return None
    return next((each for each in found if text[: each.end()] != other[: each.end()]), found[-1]).span()


def _finding(kind: Kind, chat_format: Format, found: list[tuple[Chat, Span]], what: str) -> Finding:
    chat, span = found[0]
    shapes = [each.shape for each, _ in found]
    witness = chat_format.proof(chat_format.fitted(chat), span, about=r"\barguments\b")
    return kind(
        f"{chat_format.name} {what.format(shapes=listed(shapes))}.",
        subjects=[f"{chat_format.label}: {shape}" for shape in shapes],
        at=chat_format.place(witness),
        witness=witness,
    )
