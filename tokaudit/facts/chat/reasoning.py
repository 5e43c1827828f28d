"""How a chat format takes reasoning, learnt from its syntax tree and by rendering."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from tokaudit.facts.chat.switches import Switch
from tokaudit.facts.chat.words import Words
from tokaudit.facts.markers import TAG
from tokaudit_corpora.chats import CALL, EXCHANGE, QUESTION, Chat, Message, text_part, user

if TYPE_CHECKING:
    from tokaudit.facts.chat.format import Format

THOUGHT = "thought_1"
REASONING = re.compile(r"think|thought|reason|analysis|channel", re.IGNORECASE)
FIELDS = ("reasoning_content", "reasoning", "thinking")

_TEXT = re.compile(r"token|tag|prompt|content|text|start|end|open|close|prefix|instruction", re.IGNORECASE)
_OPENERS = (("/", ""), ("end", "start"), ("end", "begin"), ("END", "START"), ("END", "BEGIN"), ("close", "open"))
_MOST = 8

Setting = Mapping[str, Any]


@dataclass(frozen=True)
class ReasoningForm:
    """One way of giving an assistant's reasoning."""

    form: Literal["field", "part", "inline"]
    key: str
    """The field, the part's type, or the closing tag."""
    opener: str = ""

    def __str__(self) -> str:
        if self.form == "inline":
            return f"in the content before {self.key!r}"
        return f"as {self.key}" if self.form == "field" else f"as a part of type {self.key!r}"

    def added_to(self, chat: Chat) -> Chat:
        """With reasoning in the last message, which is an assistant's."""
        return chat.first(-1).then(self._added_to_message(chat.messages[-1]))

    def _added_to_message(self, message: Message) -> Message:
        if self.form == "field":
            return {**message, self.key: THOUGHT}
        if self.form == "inline":
            return {**message, "content": f"{self.opener}{THOUGHT}{self.key}{message['content']}"}
        return {**message, "content": [{"type": self.key, self.key: THOUGHT}, text_part(message["content"])]}


@dataclass
class ReasoningSupport:
    """Which ways of giving reasoning a format acts on, and which of its switches steer it."""

    format: "Format"

    @cached_property
    def ways(self) -> list[ReasoningForm]:
        return _ways(self.format, self.format.words)

    @cached_property
    def switches(self) -> list[Switch]:
        named = (each for each in self.format.switches if REASONING.search(each.name) and not _TEXT.search(each.name))
        return list(named)[:_MOST]

    @property
    def known(self) -> list[ReasoningForm]:
        """The ways that it acts on or passes on."""
        return [*self.own, *self.inline]

    @cached_property
    def settings(self) -> list[Setting]:
        return [{}, *(setting for switch in self.switches for setting in switch.settings)]

    def fate(self, shape: Chat, way: ReasoningForm) -> bool | None:
        """Whether the last turn's reasoning survives under some setting. None where that turn is never written."""
        given = way.added_to(shape)
        witness = "function_1" if shape.messages[-1].get("tool_calls") else "answer_1"
        written = False
        for settings in (self.settings[:1], self.settings[1:]):
            for _, text in self.format.accepted(given.using(**setting) for setting in settings):
                turn = text.partition("question_1")[2]
                if THOUGHT in turn and not re.search(rf"['\"]{THOUGHT}['\"]", turn):  # Not as a printed list.
                    return True
                written = written or (witness in turn and THOUGHT not in turn)
        return False if written else None

    @cached_property
    def own(self) -> list[ReasoningForm]:
        """The ways that the template acts on. Any template passes tags on, and ignores a field."""
        return [way for way in self.ways if self._acts_on(way)]

    @cached_property
    def inline(self) -> list[ReasoningForm]:
        """Reasoning tags that it writes itself, and passes on in a turn without adding its own."""
        named = (way for way in self.ways if way.form == "inline" and way.opener and REASONING.search(way.key))
        return [way for way in named if way not in self.own and self._passes(way)]

    @cached_property
    def working(self) -> list[Switch]:
        """The switches that change the prompt for one question."""
        return [switch for switch in self.switches if self.differs(switch, QUESTION.prompted())]

    def differs(self, switch: Switch, shape: Chat) -> bool | None:
        """Whether its value matters, by itself or with another switch on. None unless two values are accepted."""
        others = [{each.name: True} for each in self.switches if each != switch and True in each.values]
        answer = None
        for other in ({}, *others):
            rows = self.format.accepted(shape.using(**other, **setting) for setting in switch.settings)
            if len({text for _, text in rows}) > 1:
                return True
            answer = False if len(rows) > 1 else answer
        return answer

    def _acts_on(self, way: ReasoningForm) -> bool:
        if way.form != "inline":
            earlier = way.added_to(EXCHANGE).then(user(2))
            is_read = any(self.fate(shape, way) for shape in (EXCHANGE, CALL))
            is_part = way.key in self.format.words.compared
            is_standard = way.key in FIELDS and not is_part and self.format.template is not None
            return is_read or is_standard or (way.form == "field" and THOUGHT in (self.format.text(earlier) or ""))
        given = way.added_to(EXCHANGE)
        texts = [text for _, text in self.format.accepted([given, given.then(user(2))])]
        return any("answer_1" in text and THOUGHT not in text for text in texts)

    def _passes(self, way: ReasoningForm) -> bool:
        turn = (self.format.text(way.added_to(EXCHANGE)) or "").partition("question_1")[2]
        return THOUGHT in turn and turn.count(way.key) == 1


def _ways(chat_format: "Format", words: Words) -> list[ReasoningForm]:
    """Those worth trying. Python framing may take any field."""
    keys = [key for key in words.keys if key.isidentifier() and REASONING.search(key)] if words.is_known else FIELDS
    types = [text for text in words.constants if text.isidentifier() and REASONING.search(text)]
    return [
        *(ReasoningForm("field", key) for key in sorted(keys, key=lambda key: key not in FIELDS)[:_MOST]),
        *(ReasoningForm("part", text) for text in types[:_MOST] if text in words.compared and text in words.keys),
        *list(dict.fromkeys(_inline(chat_format, words)))[:_MOST],
    ]


def _inline(chat_format: "Format", words: Words) -> Iterator[ReasoningForm]:
    """Any marker at which the template cuts text may end reasoning. Of the others, only their names tell."""
    cuts = [text for text in words.cuts if len(text.strip()) > 3 and not text.strip().isalnum()][:_MOST]
    source = chat_format.template.source if chat_format.template else ""
    written = [tag[0] for tag in chat_format.tags(source) if REASONING.search(tag[0])]
    tags = list(dict.fromkeys([*cuts, *written, *(f"</{tag[1:]}" for tag in written if re.fullmatch(r"<\w+>", tag))]))
    paired = {closer: opener for closer in tags if (opener := _opener(closer, source))}
    yield from (ReasoningForm("inline", closer, opener) for closer, opener in paired.items())
    loose = [text for text in cuts if text not in paired and text not in paired.values()]
    for closer in loose:
        yield ReasoningForm(
            "inline", closer, next((other for other in loose if other != closer and _alike(other, closer)), "")
        )


def _opener(closer: str, source: str) -> str:
    guesses = [closer.replace(old, new, 1) for old, new in _OPENERS if old in closer]
    known = next((guess for guess in guesses if guess in source), "")
    return known or (guesses[0] if "/" in closer and TAG.fullmatch(closer.strip()) else "")


def _alike(one: str, other: str) -> bool:
    return re.findall(r"\w+", one) == re.findall(r"\w+", other)
