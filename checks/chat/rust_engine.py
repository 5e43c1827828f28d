"""Whether a Rust server writes the prompt that transformers writes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tokaudit import Blocked, Failure, Finding, Kind, Severity, Template, Witness, printing
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.proofs import joined, parting, relabelled
from tokaudit.facts.chat.reasoning import FIELDS
from tokaudit.facts.chat.syntax import quoted_line, reading
from tokaudit_corpora.chats import Chat, Message

from .reading_back import prints_python

_SETUP = r"""import json, re
import minijinja
def raise_exception(message):
    raise ValueError(message)
chat = re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", SOURCE)
rust = minijinja.Environment(templates={"chat": chat}, trim_blocks=True, lstrip_blocks=True, pycompat=True)
rust.add_filter("tojson", lambda value, ensure_ascii=False, **how: json.dumps(value, ensure_ascii=ensure_ascii, **how))
rust.add_global("raise_exception", raise_exception)
rust.add_global("strftime_now", lambda format: now.strftime(format))
# As literals they become minijinja's own values, without Python's methods.
values = {"tools": None, "documents": None, **CONVERSATION}
outer = "".join("{%% set %s = %r %%}" % pair for pair in values.items()) + "{% include 'chat' %}" """

_REMEDY = "Use Jinja's own filters in place of Python's methods, and write values other than text with tojson."
_GUARD = "Rust servers pass a missing `tools` as none, which minijinja calls iterable. Test it with {% if tools %}."
_LINE = re.compile(r"\(in chat:(\d+)\)")
_INCLUDE = re.compile(r"could not render include.*?caused by: ")
"""What the wrapper around the template adds to an error."""
_ENGINE = (
    "minijinja runs with `pycompat`, trimmed blocks, `raise_exception`, `strftime_now` and transformers' `tojson`."
)
MINIJINJA_FAILS = Kind(
    "minijinja-fails",
    Severity.WARNING,
    "The template fails under minijinja, so Rust servers cannot answer.",
    _REMEDY,
    detail=_ENGINE,
)
MINIJINJA_DIFFERS = Kind(
    "minijinja-differs",
    Severity.WARNING,
    "The template writes other text under minijinja, so Rust servers send the model another prompt.",
    _REMEDY,
    detail=_ENGINE,
)
KINDS = (MINIJINJA_FAILS, MINIJINJA_DIFFERS)


def minijinja(chat_format: Format) -> Iterator[Finding]:
    if not (template := chat_format.template):
        return
    sendable = (sent.chat for sent, _ in chat_format.requests.rendered)
    chats = (each for each in sendable if chat_format.keeps_nulls(each) or not each.has_nulls)
    aliased = (replace(chat, messages=tuple(map(_with_aliases, chat.messages))) for chat in chats)
    # Each language prints a list in its own way, and that a template does so is a finding by itself.
    rows = [(chat, text) for chat, text in chat_format.accepted(aliased) if not prints_python(text)]
    results = chat_format.tokenizer.render_minijinja([chat.conversation for chat, _ in rows], template.source)
    for (chat, text), result in zip(rows, results, strict=True):
        if result == text:
            continue
        fix, mark = _REMEDY, None
        if isinstance(result, Failure):
            if result.cause in ("ModuleNotFoundError", "ImportError"):
                raise Blocked(f"The template was not tried with minijinja ({result}). Run: pip install minijinja")
            kind, what = MINIJINJA_FAILS, f"fails on {chat.shape} under minijinja"
            harm = f"cannot answer it: {_INCLUDE.sub('', str(result))}"
        else:
            start, mark = shared_length(text, result), parting(chat_format, text, result)
            kind, what = MINIJINJA_DIFFERS, f"writes {chat.shape} differently under minijinja"
            harm = f"send another prompt: {result[start : start + 30]!r} in place of {text[start : start + 30]!r}."
        ours = relabelled(chat_format.proof(chat, mark), "transformers")
        proof = joined(chat_format, ours, _in_rust(chat_format, template, chat, result))
        if "type none" in harm and proof.source_line and "tools is iterable" in proof.source_line[1]:
            fix = _GUARD
        yield kind(
            f"{chat_format.name} {what}, so Rust servers such as text-generation-inference {harm}",
            fix=fix,
            subjects=[f"{chat_format.label}: {chat.shape}"],
            at=chat_format.place(proof),
            witness=proof,
        )
        return


def _with_aliases(message: Message) -> Message:
    """Some releases of transformers copy reasoning to its other names. That is no difference between the engines."""
    reasoning = next((message[key] for key in FIELDS if message.get(key)), None)
    return message if reasoning is None else {"thinking": reasoning, **message, "reasoning_content": reasoning}


def _in_rust(chat_format: Format, template: Template, chat: Chat, result: str | Failure) -> Witness:
    before, between, rest = re.split("SOURCE|CONVERSATION", _SETUP.rstrip())
    setup = before + reading(template) + between + repr(chat.conversation) + rest
    python = printing(
        "minijinja", f"rust.render_str(outer, **{chat_format.token_variables})", isinstance(result, Failure)
    )
    if isinstance(result, str):
        return Witness(decoded={"minijinja": result}, script=f"{setup}\n{python}")
    numbers = _LINE.findall(str(result))
    line = quoted_line(template, int(numbers[-1])) if numbers else None
    return Witness(errors={"minijinja": str(result)}, source_line=line, script=f"{setup}\n{python}")
