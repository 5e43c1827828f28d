"""The search for the shortest conversation that gives two sides different prompts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from tokaudit.compare import conversations
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.side import Side, side_by_side
from tokaudit.core.finding import Witness
from tokaudit.core.wording import shared_length
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Conversation, EncodePath, Ids
from tokaudit.programs.probing.witnesses import rendered_by, show
from tokaudit.programs.program import Program
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit_corpora import chats
from tokaudit_corpora.chats import Chat

MOST_TEMPLATES = 8
_TIME = re.compile(r"\b\d\d:\d\d(?::\d\d)?\b")


@dataclass(frozen=True)
class _Writer:
    program: Program
    source: str | None = None
    """None for the template that the program chooses."""

    def render(self, sent: Sequence[Conversation]) -> Sequence[str | Ids | Failure]:
        """At a fixed date, where the program's clock can be stopped."""
        program = self.program
        return program.render_undated(sent, self.source) if isinstance(program, Tokenizer) else program.render(sent)


class Prompts:
    def __init__(self, first: Side, second: Side, allowed: Allowances) -> None:
        self._sides, self._allowed = (first, second), allowed
        self.compared: set[str] = set()
        """The conversations that at least one side rendered."""
        self.rendering: set[str] = set()
        """The labels of the sides that rendered any."""

    def mismatch(self, given: Sequence[Chat] | None = None) -> Mismatch | None:
        """On these conversations, or by default on those that could tell the sides apart.

        Its subjects name the template, unless that is the one which each side chooses by itself.
        """
        first, second = self._sides
        if first.program.has_chat != second.program.has_chat:
            return self._shown(self._own, chats.plain_chats())
        if not first.program.has_chat:
            return None
        if given is not None:
            return self._shown(self._own, given) or self._encoded_differently(given)
        for name, writers in self._writers():
            if found := self._shown(writers, self._generated()) or self._shown(writers, self._written(), shrinks=False):
                return replace(found, subjects=(name,) if name else ())
        audit, hard = first.audit, chats.plain_chats()
        if not self._same_files:
            hard += [*conversations.with_hard_content(audit.added, audit.corpus("numbers")), *self._written()]
        return self._encoded_differently(hard)

    def changed_refusal(self) -> Mismatch | None:
        """A conversation that both sides' templates fail on, each with another error. No model sees that."""
        first, second = self._sides
        if first.templates == second.templates or not (first.program.has_chat and second.program.has_chat):
            return None
        for name, writers in self._writers():
            if len({each.program.recipe.library for each in writers}) > 1:  # Each words its errors in its own way.
                continue
            given = self._generated()
            results = (each.render([chat.conversation for chat in given]) for each in writers)
            failing = (chat for chat, *both in zip(given, *results, strict=True) if _are_other_errors(*both))
            if chat := min(failing, key=_size, default=None):
                return Mismatch(Aspect.PROMPT, self._show(writers, chat), chat=chat, subjects=(name,) if name else ())
        return None

    def differing(self, given: Iterable[Chat]) -> list[Chat]:
        return self._differing(self._own, given)

    def show(self, chat: Chat) -> Witness:
        return self._show(self._own, chat)

    def as_texts(self, chat: Chat) -> tuple[str, str | Failure]:
        """The nearest of the prompts that a server may rightly build, and the one that it did."""
        first, second = (side.program for side in self._sides)
        (got,) = second.render([chat.conversation])
        theirs = first.decode([got], may_fail=True)[0] if isinstance(got, list) else got
        return max(self._readings(chat), key=lambda text: shared_length(text, str(theirs))), theirs

    @property
    def _own(self) -> tuple[_Writer, _Writer]:
        return _writer(*self._sides), _writer(*reversed(self._sides))

    def _generated(self) -> list[Chat]:
        """Every shape only where something differs that a template can read."""
        first, second = (side.program for side in self._sides)
        if self._same_files and (first.templates, first.roles) == (second.templates, second.roles):
            return chats.plain_chats()
        return list(conversations.candidates(*(side.audit for side in self._sides)))

    def _written(self) -> list[Chat]:
        """The audit's own conversations, and those of `--corpus`, which may have any shape."""
        given = {} if self._same_files else self._sides[0].audit.conversations | self._sides[1].audit.conversations
        return [Chat.of(*row).using(add_generation_prompt=on) for row in given.items() for on in (True, False)]

    @property
    def _same_files(self) -> bool:
        return self._sides[0].audit is self._sides[1].audit

    def _writers(self) -> Iterator[tuple[str, tuple[_Writer, _Writer]]]:
        """What each side does by itself, and then each template that only some callers get, or its lack."""
        first, second = self._own
        yield "", (first, second)
        before, after = map(_optional_templates, self._sides)
        for name in [name for name in before if after.get(name) != before[name]][:MOST_TEMPLATES]:
            yield name, (replace(first, source=before[name]), replace(second, source=after.get(name, second.source)))

    def _shown(self, writers: tuple[_Writer, _Writer], given: Iterable[Chat], shrinks: bool = True) -> Mismatch | None:
        if not (chat := min(self._differing(writers, given), key=_size, default=None)):
            return None
        while shrinks and (shorter := self._differing(writers, _smaller(chat))):
            chat = min(shorter, key=_size)
        return Mismatch(Aspect.PROMPT, self._show(writers, chat), chat=chat)

    def _show(self, writers: tuple[_Writer, _Writer], chat: Chat) -> Witness:
        ours, theirs = (each.render([chat.conversation])[0] for each in writers)
        if writers[1].program.traits.is_served:
            ours = self.as_texts(chat)[0]
            ours = writers[0].program.encode([ours])[0] if isinstance(theirs, list) else ours
        rows = zip(self._sides, writers, (ours, theirs), strict=True)
        shown = [rendered_by(chat.conversation, each.program, side.title, got, each.source) for side, each, got in rows]
        if isinstance(ours, list):  # The snippet has to print ids too.
            shown[0] = show(chat.conversation, EncodePath(self._sides[0].title, writers[0].program, "chat"))
        return replace(side_by_side(self._sides, *shown), keywords=dict(chat.keywords))

    def _differing(self, writers: tuple[_Writer, _Writer], given: Iterable[Chat]) -> list[Chat]:
        asked = {json.dumps(each.conversation): each for each in given}
        ours = dict(zip(asked, writers[0].render([each.conversation for each in asked.values()]), strict=True))
        if is_served := writers[1].program.traits.is_served:  # It is sent only what the template takes.
            asked = {key: chat for key, chat in asked.items() if isinstance(ours[key], str)}
        theirs = writers[1].render([each.conversation for each in asked.values()])
        differing = []
        for (key, chat), got in zip(asked.items(), theirs, strict=True):
            prompts = ours[key], got
            rendering = {
                side.label for side, each in zip(self._sides, prompts, strict=True) if type(each) is not Failure
            }
            self.rendering |= rendering
            if rendering and not any(isinstance(each, Failure) and each.kind == "untried" for each in prompts):
                self.compared.add(key)
                differs = self._departs(chat, got) if is_served else ours[key] != got
                differing += [chat] * (differs and not self._allowed.excused(Aspect.PROMPT, chat))
        return differing

    def _readings(self, chat: Chat) -> list[str]:
        """A server may hand text to the template as parts, and take off the BOS that it will add as an id."""
        first, second = (side.program for side in self._sides)
        texts = [text for text in first.render([chat.conversation, chat.in_parts().conversation]) if type(text) is str]
        last = "".join(chats.said(chat.messages[-1])[-1:]).strip()
        texts = texts[:1] + [text for text in texts[1:] if "'type': 'text'" not in text and last in text]
        bos = first.roles.get("bos_token") if second.traits.strips_bos else None
        return texts + [text.removeprefix(bos.text) for text in texts] if bos else texts

    def _departs(self, chat: Chat, got: str | Ids | Failure) -> bool:
        """Whether a server's prompt is none of the right ones. Its clock cannot be stopped."""
        (first, second), readings = (side.program for side in self._sides), self._readings(chat)
        if not isinstance(got, list):
            return isinstance(got, Failure) or _TIME.sub("", got) not in [_TIME.sub("", text) for text in readings]
        # Where it encodes the right text in its own way, that is a difference in ids and not in the chat format.
        encoders = [first, *self._allowed.readings, *[second] * second.traits.encodes]
        if any(got in each.encode(readings) for each in encoders):
            return False
        return got not in EncodePath("chat", first, "chat").encode([chat.conversation], may_fail=True)

    def _encoded_differently(self, given: Sequence[Chat]) -> Mismatch | None:
        """A prompt that is the same as text, and that `apply_chat_template` turns into other ids."""
        if any(side.program.is_native for side in self._sides):
            return None
        paths = [EncodePath(side.title, side.program, "chat") for side in self._sides]
        failing = compress(given, _chat_ids_differ(paths, given))
        unexcused = (each for each in failing if not self._allowed.excused(Aspect.PROMPT, each))
        if not (chat := min(unexcused, key=_size, default=None)):
            return None
        witness = side_by_side(self._sides, *(show(chat.conversation, path) for path in paths))
        return Mismatch(Aspect.PROMPT, replace(witness, keywords=dict(chat.keywords)), chat=chat)


def _chat_ids_differ(paths: Sequence[EncodePath], given: Sequence[Chat]) -> Iterator[bool]:
    sent = [each.conversation for each in given]
    for conversation, ours, theirs in zip(sent, *(path.encode(sent, may_fail=True) for path in paths), strict=True):
        if isinstance(ours, Failure) or isinstance(theirs, Failure) or ours == theirs:
            yield isinstance(ours, list) and isinstance(theirs, Failure)
            continue
        first, second = (path.tokenizer for path in paths)
        (prompt,) = _Writer(first).render([conversation])
        as_text = [each.encode([str(prompt)]) for each in (first, second)]
        texts = {str(each.decode([ids], may_fail=True)[0]) for each, ids in ((first, ours), (second, theirs))}
        # The two were asked at different moments, and a template may print the time.
        is_clock = len(texts) > 1 and len({re.sub(r"\d", "", text) for text in texts}) == 1
        # Where the prompt's text gets other ids too, that is a difference in ids and not in the chat format.
        yield as_text[0] == as_text[1] and not is_clock


def _are_other_errors(*results: str | Ids | Failure) -> bool:
    return len({str(each) for each in results if isinstance(each, Failure) and each.kind == "raised"}) > 1


def _writer(side: Side, other: Side) -> _Writer:
    """A template alone borrows the other side's tokenizer, whose BOS and EOS would else be a difference."""
    if side.is_lone_template and not other.is_lone_template and other.templates and other.program.has_chat:
        return _Writer(other.program, side.templates["default"])
    return _Writer(side.program)


def _optional_templates(side: Side) -> dict[str, str]:
    return {
        f"the {holder}'s {each.name} template": each.source
        for each in side.audit.declared.templates
        for holder in each.used_by
        if (holder, each.name) != ("tokenizer", "default")
    }


def _smaller(chat: Chat) -> Iterator[Chat]:
    yield from chat.shorter()
    needed = {"add_generation_prompt", *["tools"] * any("tool_calls" in message for message in chat.messages)}
    for key in [key for key in chat.keywords if key not in needed]:
        yield replace(chat, keywords={name: value for name, value in chat.keywords.items() if name != key})


def _size(chat: Chat) -> tuple[int, int]:
    return len(chat.messages), len(json.dumps(chat.conversation))
