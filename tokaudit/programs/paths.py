"""One way from text to ids."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tokaudit.programs.failure import Failure
from tokaudit.programs.replies import is_ids, list_of

if TYPE_CHECKING:
    from tokaudit.programs.program import Program

Ids = list[int]
Conversation = Mapping[str, Any]
"""`messages`, and any other keyword of `apply_chat_template`, such as `tools` or `add_generation_prompt`."""

BATCH_SIZE = 32


def as_conversation(given: str | Conversation) -> Conversation:
    """A text stands for a conversation of one user turn."""
    return {"messages": [{"role": "user", "content": given}]} if isinstance(given, str) else given


@dataclass(frozen=True, eq=False)
class EncodePath:
    """One way from text to ids, such as `tok.encode(text)`."""

    name: str
    tokenizer: "Program"
    operation: str
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @property
    def takes_conversations(self) -> bool:
        """Whether it is a chat path. There a text stands for one user turn."""
        return self.operation in ("chat", "chat_text")

    @property
    def bare(self) -> "EncodePath":
        """This path without BOS and EOS. Mind that any keyword may switch a class's `encode` to another path."""
        return self.using(add_special_tokens=False)

    def using(self, name: str | None = None, **keywords: Any) -> "EncodePath":
        """This path with more keywords, and perhaps with another name for witnesses."""
        return replace(self, name=name or self.name, keywords={**self.keywords, **keywords})

    def __call__(self, given: str | Conversation) -> Ids | Failure:
        """`encode` for one input."""
        return self.encode([given])[0]

    def encode(self, inputs: Sequence[str | Conversation], *, may_fail: bool = False) -> list[Ids | Failure]:
        """The ids of each input. Results are shared between checks, so don't change them.

        The audit reports a Failure as a crash, unless `may_fail` says that the check deals with it.
        """
        known = self.tokenizer.memory(self.operation, self.keywords)
        items = [as_conversation(item) for item in inputs] if self.takes_conversations else inputs
        keys = [item if isinstance(item, str) else json.dumps(item) for item in items]
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in known}:
            known.update(zip(new, self._ask(list(new.values())), strict=True))
        results = [known[key] for key in keys]
        if not may_fail:
            self.tokenizer.record(self, self.operation, self.keywords, inputs, results)
        return results

    def _ask(self, items: list[Any]) -> list[Any]:
        run = self.tokenizer.run
        if self.operation != "batch":
            return run(self.operation, items, is_ids, **self.keywords)

        def batches(groups: list[list[str]]) -> list[Any]:
            replies = zip(groups, run("batch", groups, list_of(is_ids), **self.keywords), strict=True)
            miscounted = Failure.raised("ValueError", "a batch gave the wrong number of results")
            return [got if isinstance(got, Failure) or len(got) == len(sent) else miscounted for sent, got in replies]

        groups = [items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE)]
        results = []
        for group, rows in zip(groups, batches(groups), strict=True):
            if isinstance(rows, Failure):
                rows = [row if isinstance(row, Failure) else row[0] for row in batches([[text] for text in group])]
            results += rows
        return results
