"""A dataset's conversations as a trainer renders them, and the part of each text that the model learns."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.answers import Span, marked
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Conversation, Ids
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.corpus.reading import CorpusRow
from tokaudit_corpora.chats import Chat

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit

BLOCK_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
_START, _END = "\U0010fffc", "\U0010fffd"


class Training:
    """Its methods take the tokenizer to ask, so that several workers can share the rows."""

    def __init__(self, audit: "Audit") -> None:
        found = audit.chat.formats
        self.format = found[0] if found else None
        self.has_mask = bool(self.format and self.format.has_mask)
        self.answers = self.format.answers if self.format else None
        self.before, self.after = framing(audit.tokenizer)
        self._needs_parts, self._has_others = bool(self.format and self.format.needs_parts), len(found) > 1
        self._switches = {each.name for each in self.format.switches} if self.format else set()
        source = self.format.template.source if self.format and self.format.template else ""
        self.sole_template = "" if self._has_others else source
        self._showing_mask = showing_mask(source)

    def fitted(self, conversation: Conversation, row: CorpusRow) -> Conversation:
        """With the switches in the row's `chat_template_kwargs`, and in parts where the template takes no strings."""
        if isinstance(row.record, dict) and isinstance(given := row.record.get("chat_template_kwargs"), Mapping):
            own = {key: value for key, value in given.items() if key in self._switches and value is not None}
            conversation = {**conversation, **own}
        if not self._needs_parts:
            return conversation
        return {**conversation, "messages": list(Chat.of("", conversation).in_parts().messages)}

    def learnt(self, tokenizer: Tokenizer, chats: Sequence[tuple[Conversation, str]]) -> list[list[Span]]:
        """For each fitted conversation with its text, what `{% generation %}` marks, or else where its answers are."""
        if not (self.answers and chats):
            return [[] for _ in chats]
        own = [self.has_mask and not (self._has_others and "tools" in each) for each, _ in chats]
        masked = [each for (each, _), is_own in zip(chats, own, strict=True) if is_own]
        others = [marked(each) for (each, _), is_own in zip(chats, own, strict=True) if not is_own]
        shown = iter(tokenizer.render_undated(masked, self._showing_mask))
        skeletons = iter(tokenizer.render_undated(others))
        return [
            shown_mask(str(next(shown)))[1] if is_own else self.answers.spans(*chat, str(next(skeletons)))
            for chat, is_own in zip(chats, own, strict=True)
        ]


def framing(tokenizer: Tokenizer) -> tuple[Ids, Ids]:
    """The ids that a call puts before and after a text."""
    whole, bare = tokenizer.path("a"), tokenizer.path.bare("a")
    if isinstance(whole, Failure) or isinstance(bare, Failure):
        return [], []
    start = next((at for at in range(len(whole)) if whole[at : at + len(bare)] == bare), None)
    return ([], []) if start is None else (whole[:start], whole[start + len(bare) :])


def learnt_of_document(row: CorpusRow, text: str) -> list[Span]:
    """Its answer, or all of a text that has no prompt."""
    return [(len(row.prompt) if text.startswith(row.prompt) and text != row.prompt else 0, len(text))]


def in_tokens(
    tokenizer: Tokenizer, texts: Sequence[tuple[str, Ids, Sequence[Span]]], *, fast: bool = False
) -> list[list[range]]:
    """For each text with its ids, the places of the tokens that overlap each span. It needs no offsets."""
    cuts = [text[:at] for text, _, spans in texts for span in spans for at in span]
    prefixes = (each if isinstance(each, list) else [] for each in tokenizer.bare_ids(cuts, fast=fast))
    return [
        [range(shared_length(next(prefixes), ids), min(len(next(prefixes)), len(ids))) for _ in spans]
        for _, ids, spans in texts
    ]


def showing_mask(source: str) -> str:
    """A template that writes a character at each end of a `{% generation %}` block, which is much faster than "
    "`trace`."""

    def showing(tag: re.Match[str]) -> str:
        inside = f"if true %}}{_END}{{% endif %}}{{% endwith" if tag[2] else f"with %}}{_START}{{% if true %}}{{% endif"
        return f"{tag[1]}{inside}{tag[3]}"

    return BLOCK_TAG.sub(showing, source)


def shown_mask(text: str) -> tuple[str, list[Span]]:
    """What such a template wrote, as the original's text and its mask."""
    parts = re.split(f"[{_START}{_END}]", text)
    places = list(accumulate(map(len, parts[:-1])))
    return "".join(parts), list(zip(places[::2], places[1::2], strict=False))
