"""It reads back: what is written as JSON or Python parses to the value that was sent, and nothing else is Python."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokaudit import Kind, Severity, Use
from tokaudit.facts.chat.format import Span
from tokaudit.facts.chat.leaves import Leaf
from tokaudit.facts.chat.requests import PROSE
from tokaudit_corpora.requests import HARD, HARD_VALUE, NULLS, TOOLS, parts_in

from .failures import BOTH_WAYS, KEEPS_NULLS
from .faults import Fault, Rendered

PARTS_AS_REPR = Kind(
    "parts-as-repr",
    Severity.WARNING,
    "Content parts are printed as a Python list, so the model reads brackets and keys around the text.",
    BOTH_WAYS,
    detail="A warning where the template reads the text of parts. A note where it does not, as is usual for text "
    "models: servers join the parts for such a template.",
)
PYTHON_VALUE = Kind(
    "python-value",
    Severity.WARNING,
    "The template prints a Python value, such as `None` or a dict, which the model reads as text.",
    "Print only text, and nothing for a null. In Jinja: {{ message.content or '' }}",
)
NULL_AS_NONE = Kind(
    "null-as-none",
    Severity.WARNING,
    "A null is printed as Python's `None`, which the model reads as text and learns to write.",
    "Write values other than text with `| tojson`, and nothing for null content. In Jinja: {{ message.content or '' }}",
    detail=f"The OpenAI API gives a message with calls null content. {KEEPS_NULLS} `None` is healthy as an argument "
    "in a format whose calls are Python.",
    affects=Use.CHAT,
)
ARGUMENTS_ENCODED_TWICE = Kind(
    "arguments-encoded-twice",
    Severity.WARNING,
    "Arguments given as a JSON string come out quoted and escaped, and the model imitates that in its next call.",
    "Write arguments that are already a string as they are. "
    "In Jinja: {{ arguments if arguments is string else arguments | tojson }}",
    detail="The OpenAI API sends arguments as a JSON string, and so do data sets that were logged from it.",
    affects=Use.CHAT,
)
ARGUMENTS_MALFORMED = Kind(
    "arguments-malformed",
    Severity.WARNING,
    "A call comes out as a Python dict, as broken JSON or in two forms, and the model imitates that in its next call.",
    "Write each value with `| tojson`, empty objects too. Write a JSON string as you write the dict that it holds, or "
    "refuse it with raise_exception.",
    detail="What parses as JSON or Python with a plain value must give back one with quotes, line breaks and "
    "backslashes too. Python's spelling is healthy in a format whose calls are Python, as in `name(key=value)`.",
    affects=Use.CHAT,
)
DEFINITION_MALFORMED = Kind(
    "definition-malformed",
    Severity.WARNING,
    "A tool's definition or result comes out as broken JSON or as a Python value, unlike what the model was trained "
    "on.",
    "Write each value with `| tojson`, and put no quotes of your own around it.",
    affects=Use.CHAT,
)

_PYTHON = re.compile(r"\[?\{'[\w$]+': [^{}]*\}?\]?|\['[a-z]+_\d'[^\]]*\]|<generator object[^>]*>|<[\w. -]+ at 0x\w+>")
_NONE = re.compile(r"None(?![a-z])")
_ESCAPED = re.compile(r'"?\{\\+"(?:key|field)_\d\\+".*?\}"?')
_ENTITY = re.compile(r"&(?:#3[49]|quot|lt|gt|amp);")
_JSON = re.compile(r'\[?\s*\{\s*"')
_MEMBER = r'"\w+":\s*"{1}{0}\b|"{0}":'
_PYTHON_CALL = re.compile(r"function_\d\(\s*\w+\s*=")
_IMITATES = "and the model imitates that in its next call. It shows on {}"
_DECODER = json.JSONDecoder()


def python_values(rendered: Rendered) -> Iterator[Fault]:
    """A value that Jinja printed as Python does. What the template spells out itself is meant."""
    chat_format, request, text, _ = rendered
    if PROSE in request.traits:
        return
    calls = [span for span, _ in _python_calls(text)]
    found = [each for each in (*_PYTHON.finditer(text), *_NONE.finditer(text)) if not _is_meant(rendered, each, calls)]
    if not found:
        return
    printed = found[0]
    fault = Fault(PYTHON_VALUE, request, "python", mark=printed.span(), about=r"\bcontent\b")
    leaf = _next_leaf(rendered, printed.start())
    if printed.re is _NONE:
        says = "prints Python's None for {}, which the model reads as text and learns to write"
        yield replace(fault, kind=NULL_AS_NONE if TOOLS in request.traits else PYTHON_VALUE, cause="none", says=says)
    elif leaf and leaf.part == "text" and "'text'" in printed[0]:
        role = request.chat.messages[leaf.message]["role"]
        fault = replace(fault, kind=PARTS_AS_REPR, cause=f"list of {role}")
        if not chat_format.means_parts:
            says = "prints content parts as a Python list, so callers have to join them into a string first"
            yield replace(fault, says=says, subject=role, severity=Severity.NOTE)
            return
        says = "takes content parts, but prints those of the role {} as a Python list, so the model reads its brackets"
        is_simplest = request.traits <= {parts_in(role), *[TOOLS] * (role == "tool")}
        yield replace(fault, says=says, subject=role if is_simplest else f"{role} ({request.chat.shape})")
    elif TOOLS in request.traits:
        yield _malformed(rendered, leaf, printed.span(), "as a Python dict or list")
    else:
        yield replace(fault, says="prints a Python value in {}, which the model reads as text")


def prints_python(text: str) -> bool:
    return bool(_PYTHON.search(text) or _NONE.search(text))


def _is_meant(rendered: Rendered, found: re.Match[str], calls: list[Span]) -> bool:
    (start, end), text = found.span(), found.string
    if any(first <= start < last for first, last in calls):
        return True
    written = rendered.format.literals
    if found.re is not _NONE:
        return found[0] in written
    nearby = text[max(start - 3, 0) : end], text[start : end + 3]
    is_spelled = "\0None\0" in written and NULLS not in rendered.request.traits
    return is_spelled or any(each in written for each in nearby if each != "None")


def broken_quoting(rendered: Rendered) -> Iterator[Fault]:
    chat_format, request, text, leaves = rendered
    if TOOLS not in request.traits or PROSE in request.traits:
        return
    if escaped := _ESCAPED.search(text):
        given = (
            "a JSON string, as the OpenAI API sends them" if '\\"' in json.dumps(request.chat.messages) else "a dict"
        )
        says = f"quotes and escapes arguments that are given as {given}, {_IMITATES}"
        yield Fault(ARGUMENTS_ENCODED_TWICE, request, "call form", says, mark=escaped.span(), about=r"\barguments\b")
        return
    entity = next((each for each in _ENTITY.finditer(text) if each[0] not in chat_format.literals), None)
    if entity and HARD_VALUE not in request.traits:
        fault = _malformed(rendered, _next_leaf(rendered, entity.start()), entity.span(), "with HTML's escapes")
        yield replace(fault, fix="Jinja escapes all that `+` joins to a `safe` value. Take out `| safe`, or use `~`.")
        return
    parsed = [*_json_values(text), *_python_calls(text)]
    for leaf in sorted(leaves, key=lambda leaf: leaf.part == "definition"):
        # A format may take a result to be JSON already, and put no quotes around it.
        members = re.finditer(_MEMBER.format(leaf.text, "?" * (leaf.part != "text")), text) if '":' in text else ()
        for member in (each for each in members if not any(a <= each.start() < b for (a, b), _ in parsed)):
            if _is_in_call(rendered, member.start()) == (leaf.call >= 0):
                yield _malformed(rendered, leaf, member.span(), "as broken JSON")
                return
    if HARD_VALUE in request.traits and request.unlike:
        leaf = next(leaf for leaf in leaves if json.dumps(leaf.text + HARD[:3])[1:-1] in _sent(rendered))
        plain = chat_format.as_given(request.unlike)
        reads_plain = any(leaf.text in strings for _, strings in (*_json_values(plain), *_python_calls(plain)))
        if reads_plain and leaf.text in text and not any(leaf.text + HARD in strings for _, strings in parsed):
            at = leaf.place(text)
            fault = _malformed(rendered, leaf, (at, at + len(leaf.text)), "so that quotes and line breaks break it")
            yield replace(fault, beside=("with a plain value", request.unlike))
        elif leaf.part == "text" and not reads_plain and (escaped := re.search(rf'"{leaf.text}[^"]*\\"', text)):
            fault = _malformed(rendered, leaf, escaped.span(), "in quotes and escaped, though it is text already")
            yield replace(fault, fix="Write a result that is a string as it is, and only another with `| tojson`.")


def _next_leaf(rendered: Rendered, at: int) -> Leaf | None:
    near = rendered.text[at : at + 200]
    return min((leaf for leaf in rendered.leaves if leaf.text in near), key=lambda e: near.index(e.text), default=None)


def _sent(rendered: Rendered) -> str:
    return json.dumps(rendered.request.chat.conversation)


def _is_in_call(rendered: Rendered, at: int) -> bool:
    """Whether a place is nearer to an argument than to a piece of a definition. Both have the tool's name."""
    _, request, text, leaves = rendered
    if not any(leaf.part == "argument" for leaf in leaves):
        return "c" in request.turns and at > text.find("question_1")
    own = (leaf for leaf in leaves if leaf.part == "argument" or leaf.text.startswith(("purpose", "hint")))
    places = ((abs(each.start() - at), leaf.call >= 0) for leaf in own for each in re.finditer(leaf.text, text))
    return min(places, default=(0, False))[1]


def _malformed(rendered: Rendered, leaf: Leaf | None, span: Span, how: str) -> Fault:
    request = rendered.request
    is_result = leaf is not None and leaf.text.startswith("result")
    if _is_in_call(rendered, span[0]) and not is_result:
        says = f"writes a call {how}, {_IMITATES}"
        return Fault(ARGUMENTS_MALFORMED, request, "call form", says, mark=span, about=r"\barguments\b")
    what = "result" if is_result else "definition"
    says = f"writes a tool's {what} {how}, which the model may misread. It shows on {{}}"
    return Fault(DEFINITION_MALFORMED, request, f"{what} form", says, mark=span, about=r"\btools?\b")


def _json_values(text: str) -> Iterator[tuple[Span, list[str]]]:
    """Each outermost JSON object or list of objects, with its strings. Nothing inside a broken list counts."""
    at = 0
    while start := _JSON.search(text, at):
        first = start.end() - len(start[0].lstrip())
        try:
            value, at = _DECODER.raw_decode(text, first)
            yield (first, at), list(_strings(value))
        except (ValueError, RecursionError):
            at = start.end()


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _python_calls(text: str) -> Iterator[tuple[Span, list[str]]]:
    """Each call that is written as `name(key=value)`, with its strings if it parses."""
    for start in _PYTHON_CALL.finditer(text):
        ends = [end.end() + start.start() for end in re.finditer(r"\)", text[start.start() : start.start() + 500])]
        strings: list[str] = []
        for end in ends[:3]:
            with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
                nodes = ast.walk(ast.parse(text[start.start() : end], mode="eval"))
                strings += [str(each.value) for each in nodes if isinstance(each, ast.Constant)]
        yield (start.start(), ends[0] if ends else len(text)), strings
