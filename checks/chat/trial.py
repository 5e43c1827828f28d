"""One chat template, the conversations that it is tried on, and what it makes of them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tokaudit import Audit, Conversation, Failure, Template, Tokenizer, Witness, printing, script

from .syntax import named, reading

Message = Mapping[str, Any]

PLAIN = ("single", "exchange", "system", "many-turns", "multilingual", "code", "long-message", "long-history")
"""The shapes that every chat model meets. The others need a template that supports them."""
STUCK = ("hang", "crash", "TimeoutError")
"""The causes of a rendering that never ends."""
STOP_CLOCK = """\
from datetime import datetime
from types import SimpleNamespace
from transformers.utils import chat_template_utils
now = datetime(2025, 3, 14, 15, 9, 26)
chat_template_utils.datetime = SimpleNamespace(now=lambda: now)"""


@dataclass(frozen=True)
class Probe:
    shape: str
    messages: Sequence[Message]
    extras: Mapping[str, Any]
    prompt: bool = False

    @property
    def family(self) -> str:
        """The shape, where all of the user's own conversations count as one."""
        return "corpus" if self.shape.startswith("corpus-") else self.shape

    @property
    def keywords(self) -> dict[str, Any]:
        return {**self.extras, "add_generation_prompt": self.prompt}

    @property
    def conversation(self) -> Conversation:
        return {"messages": self.messages, **self.keywords}

    @property
    def key(self) -> tuple[str, int, bool]:
        return self.shape, len(self.messages), self.prompt


def said(message: Message) -> list[str]:
    content = message["content"]
    return [content] if isinstance(content, str) else [part["text"] for part in content]


def position(text: str, rendered: str) -> int:
    """Where a message's text is, as it was given or as a JSON string; else -1."""
    spellings = (text, json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1])
    return next((rendered.rfind(each) for each in spellings if each in rendered), -1)


def after(message: Message, rendered: str) -> str | None:
    """What follows this message's text, if that is there."""
    _, found, rest = rendered.rpartition(said(message)[-1])
    return rest if found else None


def shared_length(one: str, other: str) -> int:
    """How many characters two texts start with in common."""
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


@dataclass
class Trial:
    audit: Audit
    tokenizer: Tokenizer
    template: Template | None
    """None where the tokenizer's class frames conversations in Python."""
    explicit: bool
    """Whether the template has to be passed, since the tokenizer would not choose it for every conversation."""
    as_parts: bool = False
    """Whether all content is given as lists of parts."""

    def __post_init__(self) -> None:
        template = self.template
        self.name = named(template) if template else f"{self.tokenizer.class_name}'s chat framing"
        self.label = template.name if template else "default"
        in_config = self.audit.files.locate("tokenizer_config.json", "chat_template")
        self.at = template.location if template else self.audit.code.location or in_config

    @cached_property
    def rows(self) -> list[tuple[Probe, str | Failure]]:
        """Simplest first, and each conversation after its own beginnings, so the first to show a fault is short."""
        probes = list(self._probes())
        return list(zip(probes, self.render(probes), strict=True))

    def render(self, probes: Sequence[Probe]) -> list[str | Failure]:
        source = self.template.source if self.template and self.explicit else None
        return self.tokenizer.render_undated([probe.conversation for probe in probes], source)

    @cached_property
    def rendered(self) -> list[tuple[Probe, str]]:
        return [(probe, text) for probe, text in self.rows if isinstance(text, str)]

    @property
    def exhausted(self) -> bool:
        """Whether it hangs or dies on the simplest conversation."""
        return isinstance(first := self.rows[0][1], Failure) and first.cause in STUCK

    @cached_property
    def by_key(self) -> dict[tuple[str, int, bool], tuple[Probe, str]]:
        return {probe.key: (probe, text) for probe, text in self.rendered}

    def mentions(self, word: str) -> bool:
        """Whether the template has this word, and so means to handle what it names."""
        return self.template is None or bool(re.search(rf"\b{word}\b", self.template.source))

    def refuses(self, failure: Failure) -> bool:
        """`raise_exception` raises TemplateError itself; Jinja's own errors are its subclasses."""
        in_python = self.tokenizer.is_repository_code and failure.cause in ("ValueError", "NotImplementedError")
        return failure.cause == "TemplateError" or in_python

    def witness(self, probes: Mapping[str, Probe], *more: tuple[str, str | Failure, str], setup: str = "") -> Witness:
        """Each probe's rendering under its label, then `more` as label, result and Python.

        The probes are beginnings of the last one's conversation.
        """
        results = {probe.key: result for probe, result in self.rows}
        messages = [*probes.values()][-1].messages
        shown = [(label, results[probe.key], self.call(probe, len(messages))) for label, probe in probes.items()]
        return self._witness(messages, [*shown, *more], setup)

    def contrast(self, first: tuple[str, Probe, str | Failure], second: tuple[str, Probe, str | Failure]) -> Witness:
        """Two conversations, each with its label and its rendering. The first is the witness's input."""
        (label, probe, result), (other_label, other, other_result) = first, second
        python = self.call(probe, len(probe.messages))
        shown = [(label, result, python), (other_label, other_result, python.replace("(messages", "(others", 1))]
        return self._witness(probe.messages, shown, f"others = {other.messages!r}")

    def _witness(
        self, messages: Sequence[Message], shown: Sequence[tuple[str, str | Failure, str]], setup: str
    ) -> Witness:
        lines = [f"messages = {messages!r}"]
        if self.template and self.explicit:
            lines += ["import json", f"source = {reading(self.template)}"]
        if self.template and self.mentions("strftime_now"):
            lines.append(STOP_CLOCK)
        lines += filter(None, [setup])
        lines += [printing(label, python, isinstance(result, Failure)) for label, result, python in shown]
        return Witness(
            messages=messages,
            decoded={label: result for label, result, _ in shown if isinstance(result, str)},
            errors={label: str(result) for label, result, _ in shown if isinstance(result, Failure)},
            script=script([self.tokenizer], *lines),
        )

    def call(self, probe: Probe, among: int, source: str = "") -> str:
        """Python that renders a probe, where `messages` has `among` entries."""
        given = "messages" if len(probe.messages) == among else f"messages[:{len(probe.messages)}]"
        given += "".join(f", {key}={value!r}" for key, value in probe.keywords.items())
        if source or self.explicit:
            given += f", chat_template={source or 'source'}"
        return self.tokenizer.recipe.expression("render", given)

    def _probes(self) -> Iterator[Probe]:
        conversations = self.audit.conversations
        shared: dict[str, Any] = {}
        if self.label != "default":  # A named template is chosen for an input that it may take for granted.
            documents = [{"title": "Tides", "text": "The moon pulls at the sea."}]
            inputs = {"tools": conversations["tools"]["tools"], "documents": documents}
            shared = {name: value for name, value in inputs.items() if self.mentions(name)}
        for shape, conversation in (conversations | _derived(conversations, self.audit.options.deep)).items():
            messages = [_in_parts(each) if self.as_parts else each for each in conversation["messages"]]
            extras = shared | {key: value for key, value in conversation.items() if key != "messages"}
            for count in range(1, len(messages) + 1):
                role = messages[count - 1]["role"]
                if role != "system" and (count <= 7 or count == len(messages)):
                    yield (probe := Probe(shape, messages[:count], extras))
                    if role != "assistant":
                        yield replace(probe, prompt=True)


def _derived(conversations: Mapping[str, Conversation], deep: bool) -> dict[str, Conversation]:
    """Conversations too long for a corpus, and orders of roles that only this check tries."""
    scale = 10 if deep else 1
    system, user, assistant = conversations["system"]["messages"]
    again = {"role": "user", "content": "And the globes?"}
    history = [
        {"role": ("user", "assistant")[turn % 2], "content": f"This is turn {turn} of many."}
        for turn in range(40 * scale + 1)
    ]
    shapes = {
        "long-message": [{"role": "user", "content": "Read on. " * 1000 * scale + "The end."}],
        "long-history": history,
        "repeated-role": [user, again],
        "late-system": [user, assistant, system, again],
    }
    return {shape: {"messages": messages} for shape, messages in shapes.items()}


def _in_parts(message: Message) -> Message:
    return {**message, "content": [{"type": "text", "text": text} for text in said(message)]}
