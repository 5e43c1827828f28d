"""A request is rendered or clearly refused, and a plain conversation is never refused."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from tokaudit import Cause, Failure, Kind, Severity, Use, listed
from tokaudit.catalog import causes
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.requests import CORPUS, PROSE, STUCK, is_plain
from tokaudit_corpora.chats import QUESTION
from tokaudit_corpora.requests import NULLS, REASONING, ROLES, TOOLS, Request, parts_in

from .faults import Fault

BOTH_WAYS = (
    "Take both a string and a list of parts in every role. In Jinja: {% if content is string %}{{ content }}"
    "{% else %}{% for part in content %}{{ part.text }}{% endfor %}{% endif %}"
)
KEEPS_NULLS = "transformers 4, vLLM and other engines leave null keys in a message, and so does a dataset in Arrow."

RENDER_FAILS = Kind(
    "render-fails",
    Severity.ERROR,
    "The template raises by accident, or hangs, on a conversation, so such a request gets no answer.",
    "Mend what the error names. If the model cannot take such input, say so with raise_exception.",
    detail="An error on a plain conversation, and for any hang. A warning for a named template, for a conversation "
    "of your corpus, for null keys, for tools, reasoning or further system messages that it means to handle, and for "
    "a template alone that works once it is given tools or documents.",
)
TOOLS_FAIL = Kind(
    "render-fails",
    Severity.ERROR,
    "The template raises by accident on a tool or a call that clients send, so such a request gets no answer.",
    "Test that a field is there, and its type, before using it. If the model cannot take such input, say so with "
    "raise_exception.",
    detail="A warning, unless the template hangs or exhausts memory.",
    affects=Use.CHAT,
)
PARTS_FAIL = Kind(
    "parts-fail",
    Severity.WARNING,
    "The template means to take content parts and crashes on some, so such a request gets no answer.",
    BOTH_WAYS,
    detail="A template that reads no part's text, or refuses parts with `raise_exception`, is not at fault.",
)
REFUSES_PLAIN = Kind(
    "refuses-all",
    Severity.ERROR,
    "The template refuses a plain conversation, so chat clients cannot use the model.",
    "Correct the condition before raise_exception, so that user and assistant messages in turn are accepted.",
    detail="An error where it refuses one question. A warning where it takes that and no longer conversation, or "
    "asks for an input of its own, such as a language code.",
)

_FAILS = "fails on {}, so such a request gets no answer"
_USUAL = re.compile("an empty|a question that|a developer")
"""The traits that any client may send."""
_SUBJECTS = {
    "two system messages": "two-systems",
    "a system message after the first turn": "late-system",
    "a second system message later on": "second-system",
}


def failure_faults(chat_format: Format, request: Request, why: Failure) -> Iterator[Fault]:
    if why.kind == "untried":
        return
    fault = Fault(None, request, "fails", _FAILS.format(request.chat.shape), _family(request), error=str(why))
    stands_at = (causes.template_raises([why.cause]),)
    if why.cause in STUCK:
        fault = replace(fault, cause="hangs", severity=Severity.ERROR, follows=_hazards(chat_format, why))
        yield replace(fault, kind=RENDER_FAILS, stands_at=stands_at)
        if TOOLS in request.traits:
            yield replace(fault, kind=TOOLS_FAIL, cause="hangs on tools", subject="", follows=stands_at)
    elif chat_format.refuses(why):
        yield from _refusal(chat_format, fault, why)
    elif roles := [role for role in ROLES if parts_in(role) in request.traits]:
        says = f"takes content parts, but crashes on {request.chat.shape}, so such a request gets no answer"
        kind = PARTS_FAIL if chat_format.means_parts else None
        yield replace(fault, kind=kind, says=says, subject=roles[0] if len(roles) == 1 else "")
    elif TOOLS in request.traits and CORPUS not in request.traits:
        means = chat_format.reads("tools") or chat_format.reads("tool_calls")
        is_basic = request.traits == {TOOLS} and request.turns in ("u", "uac", "uact")
        if is_basic and means:  # No request with tools works, which is news to whoever audits only the template.
            yield replace(fault, kind=RENDER_FAILS, cause="fails on all tools", stands_at=stands_at)
        kind = TOOLS_FAIL if means else None
        yield replace(fault, kind=kind, says=_FAILS, subject="", follows=stands_at * is_basic, fix=_fix(request))
    else:
        level = _level(chat_format, request)
        fault = replace(
            fault, kind=RENDER_FAILS if level else None, severity=level or Severity.NOTE, stands_at=stands_at
        )
        fix = _fix(request)
        if is_plain(request) and _takes_inputs_for_granted(chat_format):
            fix = f"Let it work without {listed(chat_format.inputs)}, or ship it as a named template beside a default."
        yield replace(fault, fix=fix, follows=_hazards(chat_format, why))


def _fix(request: Request) -> str:
    advice = "Test a field's value, and not whether its key is there. In Jinja: {% if message.tool_calls %}"
    return f"{KEEPS_NULLS} {advice}" if NULLS in request.traits else ""


def _family(request: Request) -> str:
    named = (each for each in (CORPUS, TOOLS, REASONING, NULLS) if each in request.traits)
    if name := next(named, None) or next(iter(request.traits - {PROSE}), None):
        return _SUBJECTS.get(name, name)
    return "system" if "s" in request.turns else {"u": "single", "ua": "exchange"}.get(request.turns, "many-turns")


def _level(chat_format: Format, request: Request) -> Severity | None:
    """How bad a failure is that nobody intended; None for a shape that the template never meant to support."""
    if is_plain(request):
        is_default = chat_format.label == "default" and not _takes_inputs_for_granted(chat_format)
        return Severity.ERROR if is_default else Severity.WARNING
    is_meant = (
        request.traits & {CORPUS, NULLS, REASONING}
        or any(map(_USUAL.match, request.traits))
        or ("s" in request.turns and chat_format.reads("system"))
    )
    return Severity.WARNING if is_meant else None


def _refusal(chat_format: Format, fault: Fault, why: Failure) -> Iterator[Fault]:
    request = fault.request
    if request.traits or "s" in request.turns:
        if NULLS in request.traits and request.like and chat_format.text(request.like) is not None:
            kind = TOOLS_FAIL if TOOLS in request.traits else RENDER_FAILS
            says = f"takes a request, and refuses the same as {request.chat.shape}"
            yield replace(fault, kind=kind, says=says, subject="", fix=_fix(request))
        return
    words, sent = chat_format.words, json.dumps(request.chat.conversation)
    own = {*re.findall(r"\w+", why.message)} & {*words.keys, *words.inputs}
    wants_more = any(f'"{word}"' not in sent for word in own) or chat_format.label != "default"
    is_grave = request.turns == "u" and not wants_more and not _takes_inputs_for_granted(chat_format)
    yield replace(
        fault,
        kind=REFUSES_PLAIN,
        cause="refuses",
        says=f"refuses a plain conversation, {request.chat.shape}, so chat clients get no answer",
        severity=Severity.ERROR if is_grave else Severity.WARNING,
    )


def _hazards(chat_format: Format, why: Failure) -> tuple[Cause, ...]:
    """What a review of the template finds behind this failure."""
    if not (template := chat_format.template):
        return ()
    if why.cause == "SecurityError":
        return (causes.template_reaches_internals(template.source),)
    return (causes.template_never_ends(template.source),) if why.cause in STUCK else ()


def _takes_inputs_for_granted(chat_format: Format) -> bool:
    """Whether a template alone may be a named one: nothing shows there that it has to serve plain chat."""
    asked = QUESTION.prompted()
    if chat_format.tokenizer.traits.encodes or chat_format.text(asked) is not None:
        return False
    return chat_format.text(asked.using(**chat_format.inputs)) is not None
