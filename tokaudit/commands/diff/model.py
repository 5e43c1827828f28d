"""The result of a comparison, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokaudit.compare.tables import Change, MergeChange, TokenChange
from tokaudit.core.finding import Witness


@dataclass(frozen=True)
class Described:
    target: str
    revision: str | None
    path: str
    tokenizer_class: str
    tokens: int
    rows: int | None = None
    """Those of the embedding table, where the weights or the config tell."""


@dataclass(frozen=True)
class Draft:
    """Whether a runtime takes either side as the other's draft model. `possible` is None where that is unknown."""

    runtime: str
    possible: bool | None
    reason: str


@dataclass(frozen=True)
class Difference:
    """In a witness, the two sides are the paths `old` and `new`."""

    kind: str
    message: str
    witness: Witness | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """For a prompt, what the template was given besides the witness's messages."""


@dataclass(frozen=True, kw_only=True)
class Diff:
    old: Described
    new: Described
    breaks: Sequence[Difference] = ()
    notes: Sequence[Difference] = ()
    """Differences in behaviour that leave the verdict alone."""
    gaps: Sequence[str] = ()
    """What could not be compared, and why."""
    added: Sequence[TokenChange] = ()
    removed: Sequence[TokenChange] = ()
    moved: Sequence[TokenChange] = ()
    merges: Sequence[MergeChange] = ()
    scores: Sequence[Change] = ()
    specials: Sequence[Change] = ()
    pipeline: Sequence[Change] = ()
    templates: Sequence[Change] = ()
    files: Sequence[str] = ()
    draft: Sequence[Draft] = ()
    texts: int = 0
    """How many texts both sides encoded."""
    conversations: int = 0
    """How many conversations at least one side rendered, where both have a chat format."""
    templates_only: bool = False
    """Whether a side is a template alone, so that no ids were compared."""

    @property
    def verdict(self) -> str:
        return "breaking" if self.breaks else "incomplete" if self.gaps else "compatible"

    @property
    def exit_code(self) -> int:
        return {"compatible": 0, "breaking": 1, "incomplete": 3}[self.verdict]
