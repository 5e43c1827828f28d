"""The prompt that a runtime builds for a conversation."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from tokaudit import Audit, Failure, Finding, Kind, Location, Severity, counted
from tokaudit.compare.comparison import Comparison
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.proofs import parting
from tokaudit.facts.chat.requests import PROSE, is_plain
from tokaudit.programs.probing.witnesses import rendered_by
from tokaudit.programs.served import Served
from tokaudit_corpora import chats
from tokaudit_corpora.chats import QUESTION, Chat, Message
from tokaudit_corpora.requests import NULLS, OTHER_FORM, REASONING, ROLES, parts_in

from .avoiding import report_to
from .cells import NOT_COMPARED, Cell, Compared
from .wording import about

MOST_FINDINGS, MOST_OWN, SHOWN = 3, 20, 30
_LEVELS = "An error on a plain conversation, and a warning on one with tools, reasoning or several system messages."
_REMEDY = "Write that part of the template another way, or report the conversation to the runtime's maintainers."
_REWRITTEN = {NULLS, OTHER_FORM, PROSE, REASONING, *map(parts_in, ROLES)}

DIFFERENT_PROMPT = Kind(
    "different-prompt",
    Severity.ERROR,
    "A runtime builds another prompt for a conversation than the chat template does.",
    _REMEDY,
    detail=_LEVELS,
)
PROMPT_FAILS = Kind(
    "prompt-fails",
    Severity.ERROR,
    "A runtime fails on a conversation that the chat template renders, so such a request gets no answer.",
    _REMEDY,
    detail=_LEVELS,
)
OWN_PROMPT = Kind(
    "own-prompt",
    Severity.NOTE,
    "Shows the prompt of a runtime that does not run the repository's template.",
    "Nothing, if the model was trained on that prompt.",
)
KINDS = (DIFFERENT_PROMPT, PROMPT_FAILS, OWN_PROMPT)


def prompts(audit: Audit, runtime: Served, pair: Comparison) -> Compared:
    if not runtime.has_chat:
        return NOT_COMPARED
    requests = _Requests(audit, runtime, pair)
    if not (audit.tokenizer.has_chat and (tried := requests.plain + requests.others)):
        return list(requests.own_prompt()), NOT_COMPARED[1]
    plain, others = pair.prompts.differing(requests.plain), pair.prompts.differing(requests.others)
    # What spoils a plain conversation spoils the others too.
    by_cause = {requests.cause(each): each for each in reversed(plain[:1] or others)}
    shown = sorted(by_cause.values(), key=tried.index)[:MOST_FINDINGS]
    findings = [requests.finding(requests.shortened(each), is_plain=bool(plain)) for each in shown]
    detail = f"{len(plain + others)} of " * bool(findings) + counted(len(tried), "chat")
    return findings or list(requests.own_prompt()), Cell.of(findings, detail)


def _is_text_alone(messages: Sequence[Message]) -> bool:
    """A runtime would fetch the address in an image part."""
    return bool(messages) and all(
        each.keys() == {"role", "content"} and type(each["content"]) is str for each in messages
    )


def _is_complete(chat: Chat) -> bool:
    """Whether it has each field that a server's API would demand, or fill with a null."""
    functions = (each["function"] for each in chat.keywords.get("tools") or ())
    calls = (each for message in chat.messages for each in message.get("tool_calls") or ())
    has_fields = all(each.keys() >= {"description", "parameters"} for each in functions)
    return has_fields and all("id" in each for each in calls) and all("content" in each for each in chat.messages)


def _is_answered(messages: Sequence[Message]) -> bool:
    return bool(messages[-1]["role"] == "assistant")


@dataclass
class _Requests:
    """The conversations that a runtime is sent, and the findings on those that it gets wrong."""

    audit: Audit
    runtime: Served
    pair: Comparison

    @cached_property
    def plain(self) -> list[Chat]:
        varied = chats.chat("a question with quotes and accents", chats.user(content='Qu\'est-ce que "東京" <b>&é?\n1'))
        shapes = [QUESTION, chats.WITH_SYSTEM.first(2), chats.TWO_EXCHANGES.first(3), varied]
        return self._sendable([replace(each, shape="a plain conversation") for each in shapes])

    @cached_property
    def others(self) -> list[Chat]:
        chat_format = self._format if self._format and self._format.label == "default" else None
        rows = chat_format.requests.rendered if chat_format else []
        # A server has its own way with nulls, parts and the form of arguments, whatever the template is.
        shapes = [sent.chat for sent, _ in rows if not is_plain(sent) and sent.traits.isdisjoint(_REWRITTEN)]
        shapes = [each for each in shapes if _is_complete(each)]
        shapes.sort(key=lambda each: "tools" in each.keywords)
        if self._reads("enable_thinking") and self.runtime.traits.takes_keywords:
            shapes.append(chats.chat("a question with reasoning on", chats.user(), enable_thinking=True))
        own = (each["messages"] for name, each in self.audit.conversations.items() if name.startswith("corpus-"))
        for messages in islice(filter(_is_text_alone, own), MOST_OWN):
            shapes.append(
                Chat("a conversation of the corpus", tuple(messages[: len(messages) - _is_answered(messages)]))
            )
        if not self.runtime.traits.takes_keywords:
            shapes = [each for each in shapes if each.keywords.keys() <= {"tools", "add_generation_prompt"}]
        return self._sendable(shapes[: 5 if self.runtime.traits.is_slow else None])

    def cause(self, chat: Chat) -> str:
        """The same for conversations that differ for one reason."""
        ours, theirs = self.pair.prompts.as_texts(chat)
        start = shared_length(ours, str(theirs))
        return str(theirs) if isinstance(theirs, Failure) else ours[start : start + 4] + theirs[start : start + 4]

    def shortened(self, chat: Chat) -> Chat:
        cause = self.cause(chat)
        while shorter := [
            e for e in self.pair.prompts.differing(self._sendable(list(chat.shorter()))) if self.cause(e) == cause
        ]:
            chat = shorter[0]
        return chat

    def finding(self, chat: Chat, is_plain: bool) -> Finding:
        runtime, (ours, theirs) = self.runtime, self.pair.prompts.as_texts(chat)
        chat_format, marks, line = self._format, {}, None
        if isinstance(theirs, Failure):
            kind, what = PROMPT_FAILS, f"fails on {chat.shape}, so such a request gets no answer: {theirs}"
        else:
            start = shared_length(ours, theirs)
            start -= len(re.findall(r"[\w.]{0,12}\Z", ours[:start])[0])
            kind, what = DIFFERENT_PROMPT, f"builds another prompt for {chat.shape} than the model was trained on: "
            what += f"{theirs[start : start + SHOWN]!r} in place of {ours[start : start + SHOWN]!r}"
            if chat_format and not self.runtime.traits.own_template:
                span = parting(chat_format, ours, theirs)
                line = chat_format.proof(chat, span).source_line
                if isinstance(runtime.render([chat.conversation])[0], str):
                    marks = {self.pair.first.title: span, runtime.name: parting(chat_format, theirs, ours)}
        witness = replace(self.pair.prompts.show(chat), marks=marks, source_line=line)
        where = f"line {line[0]} of the template" if line else "that part of the template"
        fix = f"The files can avoid it only if {where} can be written another way. {report_to(runtime)}"
        if self.runtime.traits.own_template:
            fix = f"The files can avoid it. {self.runtime.traits.own_template}"
        elif not (chat_format and chat_format.template):
            fix = f"The files cannot avoid it, since {runtime.name} runs no Python. {report_to(runtime)}"
        elif isinstance(theirs, str) and shared_length(html.unescape(ours), theirs) > shared_length(ours, theirs):
            fix = (
                f"{runtime.name} keeps the text, and transformers escapes it as HTML, as Jinja does with all that "
                f"`+` joins to a value marked `safe`. In {where}, take out `| safe`, or join with `~`."
            )
        at = chat_format.place(witness) if chat_format else self._at
        severity = Severity.ERROR if is_plain else Severity.WARNING
        return about(runtime, kind, what, witness, fix=fix, severity=severity, at=at)

    def own_prompt(self) -> Iterator[Finding]:
        runtime, chat = self.runtime, QUESTION.prompted()
        if self.runtime.traits.own_template and isinstance(got := runtime.render([chat.conversation])[0], str):
            witness = rendered_by(chat.conversation, runtime, runtime.name, got)
            yield OWN_PROMPT(
                f"{runtime.title} does not run Jinja templates. For one question it builds the prompt {got!r}",
                fix=f"Nothing, if the model was trained on that. Otherwise: {self.runtime.traits.own_template}",
                subjects=[runtime.name],
                at=self._at,
                witness=witness,
            )

    @cached_property
    def _format(self) -> Format | None:
        return next(iter(self.audit.chat.formats), None)

    @property
    def _at(self) -> Location | None:
        return Location(self.runtime.file) if self.runtime.file else None

    def _reads(self, word: str) -> bool:
        return bool(self._format and self._format.template and self._format.reads(word))

    def _sendable(self, given: list[Chat]) -> list[Chat]:
        """Those that wait for an answer and that the template renders, with the values that servers default apart."""
        values = {"enable_thinking": False, "date_string": "14 Mar 2025"} if self.runtime.traits.takes_keywords else {}
        values = {name: value for name, value in values.items() if self._reads(name)}
        waiting = (each for each in given if each.messages and each.messages[-1]["role"] != "assistant")
        ready = [replace(each, keywords={**values, **each.keywords}).prompted() for each in waiting]
        ready = list(map(self._format.fitted, ready)) if self._format else ready
        rendered = self.audit.tokenizer.render([each.conversation for each in ready], may_fail=True)
        return [each for each, text in zip(ready, rendered, strict=True) if isinstance(text, str)]
