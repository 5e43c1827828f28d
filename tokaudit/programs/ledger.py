"""An audit's record of its inputs, so that a check which skips the failed ones cannot pass on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokaudit.programs.failure import UNTRIED, Failure

MOST_KEPT = 200


@dataclass(frozen=True)
class FailedInput:
    """An input on which a path, a decoder or a template failed when the check did not expect that."""

    source: Any
    """The EncodePath, or the Tokenizer for its other operations."""
    operation: str
    keywords: Mapping[str, Any]
    input: Any
    failure: Failure


@dataclass
class Tally:
    """What one check did."""

    tried: int = 0
    failed: int = 0
    unexpected: list[FailedInput] = field(default_factory=list)
    raised: set[str] = field(default_factory=set)
    """The words of every failure that a worker gave, expected or not."""
    measures: dict[str, Any] = field(default_factory=dict)
    caveats: dict[str, None] = field(default_factory=dict)
    """What it assumed, sampled or left untried, each once and in order."""
    blocked: str | None = None
    """Why the check saw less than it asked for."""


@dataclass
class Ledger:
    tally: Tally = field(default_factory=Tally)
    """That of the running check."""
    uncacheable: bool = False
    """Whether a load failed, a worker died or a limit was reached. On another day the result may differ."""
    host_faults: set[str] = field(default_factory=set)
    """What this machine lacked, in the words that blocked a request."""

    def new_tally(self) -> Tally:
        self.tally = Tally()
        return self.tally

    def record(
        self, source: Any, operation: str, keywords: Mapping[str, Any], inputs: Sequence[Any], results: Sequence[Any]
    ) -> None:
        failed = [(item, result) for item, result in zip(inputs, results, strict=True) if isinstance(result, Failure)]
        if operation in ("render", "chat", "chat_text"):  # A template refuses a conversation by raising.
            failed = [(item, failure) for item, failure in failed if failure.kind in ("crash", "hang")]
        self.tally.tried += len(inputs)
        self.tally.failed += len(failed)
        kept = (row for row in failed[:MOST_KEPT] if row[1] is not UNTRIED)
        self.tally.unexpected += [FailedInput(source, operation, keywords, *row) for row in kept]
