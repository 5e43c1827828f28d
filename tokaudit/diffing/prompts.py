"""The search for the shortest conversation that two sides render differently."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tokaudit.diffing.conversations import candidates
from tokaudit.diffing.model import Difference
from tokaudit.diffing.side import Side
from tokaudit.engines.failure import Failure
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.report.finding import Witness
from tokaudit_corpora.chats import Chat

MOST_TEMPLATES = 8
_Row = tuple[Chat, str | Failure, str | Failure]
"""A conversation, and what the old and the new side render."""


@dataclass(frozen=True)
class _Writer:
    tokenizer: Tokenizer
    source: str | None = None
    """None for the template that the tokenizer chooses."""


class PromptSearch:
    def __init__(self, old: Side, new: Side) -> None:
        self._old, self._new = old, new
        self.compared: set[str] = set()
        """The conversations that at least one side rendered."""
        self.rendering: set[str] = set()
        """`old` and `new`, for each side that rendered any."""

    def differences(self) -> Iterator[Difference]:
        """One at most."""
        old, new = self._old, self._new
        generated = list(
            candidates(*("\n".join(each.source for each in s.audit.declared.templates) for s in (old, new)))
        )
        written = [
            Chat(name, tuple(each["messages"]), {k: v for k, v in each.items() if k != "messages"})
            for name, each in old.audit.conversations.items()
        ]
        written = [each.using(add_generation_prompt=on) for each in written for on in (True, False)]
        for which, writers in self._pairs():
            found = self._shortest(writers, generated)
            while found and (shorter := self._shortest(writers, _smaller(found[0]))):
                found = shorter
            # Those of --corpus may have any shape, so they are not shrunk.
            if found := found or self._shortest(writers, written):
                chat, before, after = found
                witness = decodings({"old": before, "new": after}, Witness(messages=list(chat.messages)))
                arguments = {key: value for key, value in chat.conversation.items() if key != "messages"}
                message = f"A conversation is rendered differently{which}, so chat prompts change."
                if row := old.audit.row_quotes.source(witness):
                    witness = old.audit.row_quotes.witness(witness, row)
                    arguments.pop("tools", None)
                    message += f" It shows on {row.place}."
                yield Difference("prompt", message, witness, arguments)
                return

    def _pairs(self) -> Iterator[tuple[str, tuple[_Writer, _Writer]]]:
        """What each side does by itself, and then each template of both that only some callers get."""
        old, new = _writer(self._old, self._new), _writer(self._new, self._old)
        if not (old.tokenizer.has_chat and new.tokenizer.has_chat):
            return
        yield "", (old, new)
        before, after = _optional_templates(self._old), _optional_templates(self._new)
        for which in [which for which in before if after.get(which, before[which]) != before[which]][:MOST_TEMPLATES]:
            yield which, (replace(old, source=before[which]), replace(new, source=after[which]))

    def _shortest(self, writers: tuple[_Writer, _Writer], chats: Iterable[Chat]) -> _Row | None:
        asked = {json.dumps(each.conversation): each for each in chats}
        conversations = [each.conversation for each in asked.values()]
        results = (each.tokenizer.render_undated(conversations, each.source) for each in writers)
        differing: list[_Row] = []
        for (key, chat), before, after in zip(asked.items(), *results, strict=True):
            rendering = {side for side, text in (("old", before), ("new", after)) if isinstance(text, str)}
            self.rendering |= rendering
            if rendering and not any(isinstance(each, Failure) and each.kind == "untried" for each in (before, after)):
                self.compared.add(key)
                differing += [(chat, before, after)] * (before != after)
        return min(differing, key=lambda row: _size(row[0]), default=None)


def decodings(results: dict[str, str | Failure], witness: Witness) -> Witness:
    decoded = {name: text for name, text in results.items() if isinstance(text, str)}
    return replace(
        witness, decoded=decoded, errors={name: str(results[name]) for name in results if name not in decoded}
    )


def _writer(side: Side, other: Side) -> _Writer:
    """A template alone borrows the other side's tokenizer, whose BOS and EOS would else be a difference."""
    if side.is_lone_template and not other.is_lone_template and other.templates and other.tokenizer.has_chat:
        return _Writer(other.tokenizer, side.templates["default"])
    return _Writer(side.tokenizer)


def _optional_templates(side: Side) -> dict[str, str]:
    return {
        f" by the {holder}'s {each.name} template": each.source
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
