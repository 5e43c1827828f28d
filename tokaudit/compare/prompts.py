"""The search for the shortest conversation that gives two sides different prompts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from tokaudit.auditing.witnesses import show, show_rendered
from tokaudit.compare import conversations
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.side import Side, side_by_side
from tokaudit.engines.failure import Failure
from tokaudit.engines.paths import EncodePath
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit_corpora import chats
from tokaudit_corpora.chats import Chat

MOST_TEMPLATES = 8


@dataclass(frozen=True)
class _Writer:
    program: Tokenizer
    source: str | None = None
    """None for the template that the program chooses."""


class Prompts:
    def __init__(self, first: Side, second: Side, allowed: Allowances) -> None:
        self._sides, self._allowed = (first, second), allowed
        self.compared: set[str] = set()
        """The conversations that at least one side rendered."""
        self.rendering: set[str] = set()
        """The labels of the sides that rendered any."""

    def mismatch(self) -> Mismatch | None:
        """Its subjects name the template, unless that is the one which each side chooses by itself."""
        first, second = self._sides
        if first.program.has_chat != second.program.has_chat:
            return self._shown((_Writer(first.program), _Writer(second.program)), chats.plain_chats())
        if not first.program.has_chat:
            return None
        for name, writers in self._writers():
            if found := self._shown(writers, self._generated()) or self._shown(writers, self._written(), shrinks=False):
                return replace(found, subjects=(name,) if name else ())
        return self._encoded_differently() if all(side.program.traits.encodes for side in self._sides) else None

    def _generated(self) -> list[Chat]:
        """Every shape only where something differs that a template can read."""
        first, second = (side.program for side in self._sides)
        if self._same_files and (first.templates, first.roles) == (second.templates, second.roles):
            return chats.plain_chats()
        sources = ("\n".join(each.source for each in side.audit.declared.templates) for side in self._sides)
        return list(conversations.candidates(*sources))

    def _written(self) -> list[Chat]:
        """The audit's own conversations, and those of `--corpus`, which may have any shape."""
        given = {} if self._same_files else self._sides[0].audit.conversations
        found = [
            Chat(name, tuple(each["messages"]), {key: value for key, value in each.items() if key != "messages"})
            for name, each in given.items()
        ]
        return [each.using(add_generation_prompt=on) for each in found for on in (True, False)]

    @property
    def _same_files(self) -> bool:
        return self._sides[0].audit is self._sides[1].audit

    def _writers(self) -> Iterator[tuple[str, tuple[_Writer, _Writer]]]:
        """What each side does by itself, and then each template of both that only some callers get."""
        first, second = _writer(*self._sides), _writer(*reversed(self._sides))
        yield "", (first, second)
        before, after = map(_optional_templates, self._sides)
        for name in [name for name in before if after.get(name, before[name]) != before[name]][:MOST_TEMPLATES]:
            yield name, (replace(first, source=before[name]), replace(second, source=after[name]))

    def _shown(self, writers: tuple[_Writer, _Writer], given: Iterable[Chat], shrinks: bool = True) -> Mismatch | None:
        if not (chat := min(self._differing(writers, given), key=_size, default=None)):
            return None
        while shrinks and (shorter := self._differing(writers, _smaller(chat))):
            chat = min(shorter, key=_size)
        shown = (
            show_rendered(chat.conversation, each.program, side.label, each.source)
            for side, each in zip(self._sides, writers, strict=True)
        )
        return Mismatch(Aspect.PROMPT, side_by_side(self._sides, *shown), chat=chat)

    def _differing(self, writers: tuple[_Writer, _Writer], given: Iterable[Chat]) -> list[Chat]:
        asked = {json.dumps(each.conversation): each for each in given}
        sent = [each.conversation for each in asked.values()]
        results = (each.program.render_undated(sent, each.source) for each in writers)
        differing = []
        for (key, chat), *prompts in zip(asked.items(), *results, strict=True):
            rendering = {side.label for side, text in zip(self._sides, prompts, strict=True) if isinstance(text, str)}
            self.rendering |= rendering
            if rendering and not any(isinstance(each, Failure) and each.kind == "untried" for each in prompts):
                self.compared.add(key)
                if prompts[0] != prompts[1] and not self._allowed.excused(Aspect.PROMPT, chat):
                    differing.append(chat)
        return differing

    def _encoded_differently(self) -> Mismatch | None:
        """A prompt that is the same as text, and that `apply_chat_template` turns into other ids."""
        audit = self._sides[0].audit
        given = chats.plain_chats()
        if not self._same_files:
            given += [*conversations.with_hard_content(audit.added, audit.corpus("numbers")), *self._written()]
        paths = [EncodePath(side.label, side.program, "chat") for side in self._sides]
        failing = compress(given, _chat_ids_differ(paths, given))
        chat = min(
            (each for each in failing if not self._allowed.excused(Aspect.PROMPT, each)), key=_size, default=None
        )
        if not chat:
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
        (prompt,) = first.render_undated([conversation])
        as_text = [each.path.bare.encode([str(prompt)], may_fail=True) for each in (first, second)]
        texts = {str(each.decode([ids], may_fail=True)[0]) for each, ids in ((first, ours), (second, theirs))}
        # The two were asked at different moments, and a template may print the time.
        is_clock = len(texts) > 1 and len({re.sub(r"\d", "", text) for text in texts}) == 1
        # Where the prompt's text gets other ids too, that is a difference in ids and not in the chat format.
        yield as_text[0] == as_text[1] and not is_clock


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
