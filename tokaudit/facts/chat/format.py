"""One way in which a target writes conversations: what it makes of one, and what that shows of it."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import tokaudit_corpora
from tokaudit.core.finding import Location, Witness
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.answers import Answers, answers_of
from tokaudit.facts.chat.reasoning import ReasoningSupport
from tokaudit.facts.chat.requests import STUCK, Requests
from tokaudit.facts.chat.switches import Switch, switches
from tokaudit.facts.chat.syntax import Broken, named, parse, place, reading, strings
from tokaudit.facts.chat.tools import ONE_TOOL, ToolSupport
from tokaudit.facts.chat.turns import Turns, turns_of
from tokaudit.facts.chat.words import Words, words_of
from tokaudit.facts.markers import TAG
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Conversation
from tokaudit.programs.probing.snippets import printing
from tokaudit.programs.probing.witnesses import script
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.programs.worker.transformers_internals import RENDER_AS_SENT, STOP_CLOCK
from tokaudit.source.files.declared import Template
from tokaudit.source.files.names import TOKENIZER_CONFIG
from tokaudit_corpora.chats import QUESTION, WITH_SYSTEM, Chat

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit

Fact = TypeVar("Fact")
Feature = Literal["system", "parts", "tools", "parallel_calls", "reasoning"]
Span = tuple[int, int]

GENERATION_TAG = r"\{%[-+]?\s*generation\s*[-+]?%\}"
_COMMENT = re.compile(r"\{#.{0,2000}?#\}", re.DOTALL)


@dataclass(eq=False)
class Format:
    """One template, or a class's framing in Python. Renderings are at a fixed date, and each is made once."""

    audit: "Audit"
    tokenizer: Tokenizer
    template: Template | None
    explicit: bool
    """Whether the template has to be passed, since the tokenizer would not choose it for every conversation."""
    _rendered: dict[str, str | Failure] = field(default_factory=dict)
    _shared: dict[object, Any] = field(default_factory=dict)

    def shared(self, compute: Callable[["Format"], Fact]) -> Fact:
        """`compute(format)`, worked out once for all the checks that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        fact: Fact = self._shared[compute]
        return fact

    @property
    def name(self) -> str:
        """Words that start a sentence."""
        return named(self.template) if self.template else f"{self.tokenizer.class_name}'s chat framing"

    @property
    def label(self) -> str:
        return self.template.name if self.template else "default"

    @property
    def at(self) -> Location:
        in_config = self.audit.files.locate(TOKENIZER_CONFIG, "chat_template")
        return self.template.location if self.template else self.audit.template_location or in_config

    # Rendering

    def render(self, chats: Sequence[Chat]) -> list[str | Failure]:
        """As they are given, null keys included. Every Failure is left to the caller."""
        keys = [json.dumps(each.conversation) for each in chats]
        if new := {key: self._sent(each) for key, each in zip(keys, chats, strict=True) if key not in self._rendered}:
            results = self.tokenizer.render_undated(list(new.values()), self._source)
            self._rendered.update(zip(new, results, strict=True))
        return [self._rendered[key] for key in keys]

    def as_given(self, chat: Chat) -> str:
        """What it makes of a conversation that is not fitted to it, or nothing where it fails."""
        (result,) = self.render([chat])
        return result if isinstance(result, str) else ""

    def fitted(self, chat: Chat) -> Chat:
        """With its text in parts, where the template takes no plain strings."""
        return chat.in_parts() if self.needs_parts else chat

    def text(self, chat: Chat) -> str | None:
        """What it makes of the fitted conversation, unless it fails or refuses."""
        return next((text for _, text in self.accepted([chat])), None)

    def accepted(self, chats: Iterable[Chat]) -> list[tuple[Chat, str]]:
        """Each fitted conversation that renders, with its text."""
        fitted = list(map(self.fitted, chats))
        return [(each, text) for each, text in zip(fitted, self.render(fitted), strict=True) if isinstance(text, str)]

    @cached_property
    def is_stuck(self) -> bool:
        """Whether it hangs or dies on the simplest conversation."""
        return self._is_stuck_on(QUESTION)

    def refuses(self, failure: Failure) -> bool:
        """`raise_exception` raises TemplateError itself; Jinja's own errors are its subclasses."""
        in_python = self.tokenizer.is_repository_code and failure.cause in ("ValueError", "NotImplementedError")
        return failure.cause == "TemplateError" or in_python

    def mask(self, chat: Chat) -> tuple[Span, ...] | None:
        """The stretches of its text that `{% generation %}` marks, unless it fails."""
        (trace,) = self.tokenizer.trace([self.fitted(chat).conversation], self._source)
        return None if isinstance(trace, Failure) else trace.mask

    @cached_property
    def requests(self) -> Requests:
        """Those that it is held to, and what it makes of them."""
        return Requests(self)

    # What its code says

    @property
    def words(self) -> Words:
        return words_of(self.template)

    @cached_property
    def switches(self) -> list[Switch]:
        return switches(self.words)

    def reads(self, word: str) -> bool:
        """Whether its code has this key, variable or value, and so means to handle it. Python framing may have any."""
        words = self.words
        return self.template is None or any(word in each for each in (words.keys, words.variables, words.constants))

    @cached_property
    def literals(self) -> str:
        """All the text that it spells out itself, with a NUL around each piece."""
        if self.template is None:
            return "\0".join(text for _, text in self.accepted([QUESTION, ONE_TOOL]))
        tree = parse(self.template, any_names=True)
        return "" if isinstance(tree, Broken) else "\0".join(["", *strings(tree), ""])

    @cached_property
    def has_mask(self) -> bool:
        """Whether it marks text with `{% generation %}`."""
        return bool(
            self.template and re.search(GENERATION_TAG, re.sub(r"(?s)\{#.*?(?:#\}|\Z)", "", self.template.source))
        )

    # What it is given

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """What a template for tools or for retrieval is chosen for, and may take for granted."""
        documents = [{"title": "Tides", "text": "The moon pulls at the sea."}]
        inputs = {"tools": tokaudit_corpora.conversations()["tools"]["tools"], "documents": documents}
        return {name: value for name, value in inputs.items() if self.reads(name)}

    def given(self, chat: Chat) -> Chat:
        """With the inputs of a named template."""
        return chat if self.label == "default" else replace(chat, keywords={**self.inputs, **chat.keywords})

    @cached_property
    def gets_tools(self) -> bool:
        """transformers sends a conversation with tools to `tool_use`, where there is one."""
        names = {each.name for each in self.audit.declared.templates if each.used_by}
        return "tool_use" not in names if self.label == "default" else self.label == "tool_use" or self.reads("tools")

    # What it supports

    def supports(self, *features: Feature) -> dict[str, bool]:
        """For each feature, whether the simplest use of it reaches the prompt. Only these are tried."""
        tests: dict[Feature, Callable[[], object]] = {
            "system": lambda: "rule_1" in (self.text(WITH_SYSTEM.first(2).prompted()) or ""),
            "parts": lambda: self.takes_parts,
            "tools": lambda: self.tools.forms,
            "parallel_calls": lambda: self.tools.takes_parallel_calls,
            "reasoning": lambda: self.reasoning.known or self.reasoning.working,
        }
        return {feature: bool(tests[feature]()) for feature in features}

    @cached_property
    def tools(self) -> ToolSupport:
        return ToolSupport(self)

    @cached_property
    def reasoning(self) -> ReasoningSupport:
        return ReasoningSupport(self)

    @cached_property
    def takes_parts(self) -> bool:
        """Whether it keeps a user's text that is a list of parts, and does not just print the list."""
        text = self.as_given(self.given(QUESTION.in_parts()))
        return "question_1" in text and "'question_1'" not in text

    @property
    def means_parts(self) -> bool:
        return self.takes_parts or (
            "text" in self.words.keys and "content" in self.words.keys and not self.reads("documents")
        )

    @cached_property
    def needs_parts(self) -> bool:
        """Whether it keeps a question only when that is a list of parts."""
        if self.is_stuck:
            return False
        as_text, as_parts = self.render([QUESTION, QUESTION.in_parts()])
        return not _has_question(as_text) and _has_question(as_parts)

    # Its turns and markers

    @cached_property
    def turns(self) -> Turns | None:
        """None where it does not write a plain conversation's messages in order."""
        return turns_of(self)

    @cached_property
    def answers(self) -> Answers:
        """Where the model's own part of a conversation starts and ends."""
        return answers_of(self)

    def tags(self, text: str) -> list[re.Match[str]]:
        """The markers in a text, in order: added tokens, and whatever is shaped like one."""
        return list(self._tags.finditer(text))

    def shared_length(self, text: str, other: str) -> int:
        """How much of `text` they start with, less the marker in whose middle they part."""
        shared = shared_length(text, other)
        return next((tag.start() for tag in self.tags(text) if tag.start() < shared < tag.end()), shared)

    # Proof

    def proof(self, chat: Chat, mark: str | Span | None = None, *others: tuple[str, Chat], about: str = "") -> Witness:
        """A conversation as it is given, and its rendering, then `others` under their labels.

        `mark` is the text or the stretch at fault. The line shown is the one that wrote it, else the first that matches
        the regex `about`, as for a field that was lost.
        """
        shown = {"rendered": chat, **dict(others)}
        results = dict(zip(shown, self.render(list(shown.values())), strict=True))
        text = result if isinstance(result := results["rendered"], str) else ""
        span = mark if not isinstance(mark, str) else (at, at + len(mark)) if (at := text.find(mark)) >= 0 else None
        as_sent = any(map(self.keeps_nulls, shown.values()))
        needs_source = self.explicit or as_sent
        lines = ["import json", f"source = {reading(self.template)}"] if self.template and needs_source else []
        lines += [STOP_CLOCK] if self.template and "strftime_now" in self.template.source else []
        lines += [RENDER_AS_SENT] * as_sent
        lines += [printing(label, self._python(shown[label]), isinstance(results[label], Failure)) for label in shown]
        return Witness(
            messages=list(chat.messages),
            keywords=dict(chat.keywords),
            decoded={label: result for label, result in results.items() if isinstance(result, str)},
            errors={label: str(result) for label, result in results.items() if isinstance(result, Failure)},
            marks={"rendered": span} if span else {},
            source_line=self._line(chat, text, span, about),
            script=script([self.tokenizer], *lines),
        )

    @property
    def token_variables(self) -> str:
        """Python for the tokens that a template is given, such as `eos_token`."""
        tokenizer = self.tokenizer
        roles = {role: token.text for role, token in tokenizer.roles.items()}
        return (
            "tokens"
            if not tokenizer.traits.encodes
            else str(roles)
            if tokenizer.is_native
            else "tok.special_tokens_map"
        )

    def place(self, witness: Witness) -> Location:
        """Where a proof's line is."""
        return place(self.template, witness.source_line[0]) if self.template and witness.source_line else self.at

    @property
    def _source(self) -> str | None:
        return self.template.source if self.template and self.explicit else None

    @cached_property
    def _tags(self) -> re.Pattern[str]:
        source = self.template.source if self.template else None
        odd = {each.text for each in self.audit.added if each.text.strip() and not TAG.fullmatch(each.text)}
        written = sorted((text for text in odd if len(text) > 3 and (source is None or text in source)), key=len)
        return re.compile("|".join([*map(re.escape, reversed(written)), TAG.pattern]))

    def _is_stuck_on(self, chat: Chat) -> bool:
        (result,) = self.render([chat])
        return isinstance(result, Failure) and result.cause in STUCK

    def keeps_nulls(self, chat: Chat) -> bool:
        """Whether it goes to Jinja past transformers, whose later releases drop null keys."""
        return chat.has_nulls and self.template is not None and not self.tokenizer.is_repository_code

    def _sent(self, chat: Chat) -> Conversation:
        source = self.template.source if self.template and self.keeps_nulls(chat) else None
        return {**chat.conversation, "as_sent": source} if source else chat.conversation

    def _python(self, chat: Chat) -> str:
        if self.keeps_nulls(chat):
            return f"as_sent({dict(chat.conversation)!r} | {self.token_variables})"
        keywords = dict(chat.conversation)
        given = "".join([repr(keywords.pop("messages")), *(f", {key}={value!r}" for key, value in keywords.items())])
        return self.tokenizer.recipe.expression("render", given + ", chat_template=source" * bool(self._source))

    def _line(self, chat: Chat, text: str, span: Span | None, about: str) -> tuple[int, str] | None:
        if not self.template:
            return None
        lines, number = self.template.source.split("\n"), None
        if (span and span[0] < span[1]) or not (text or self._is_stuck_on(chat)):
            (trace,) = self.tokenizer.trace([self._sent(chat)], self._source)
            number = None if isinstance(trace, Failure) else trace.line_of(span)
        if number is None and about:
            code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), self.template.source).split("\n")
            number = next((at for at, line in enumerate(code, 1) if re.search(about, line)), None)
        if number is None or not 0 < number <= len(lines):
            return None
        line = lines[number - 1].strip()
        start = max(found.start() - 60, 0) if len(line) > 200 and about and (found := re.search(about, line)) else 0
        return number, line[start : start + 200]


def _has_question(result: str | Failure) -> bool:
    return isinstance(result, str) and "question_1" in result
