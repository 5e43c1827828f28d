"""What an input gives when it gives no result, and the record of those that a check did not expect."""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Failure:
    """The result for an input on which the tokenizer raised, crashed or hung.

    `untried` marks the rest of a batch that was given up because its failures were too costly.
    """

    message: str
    kind: Literal["raised", "crash", "hang", "untried"] = "raised"

    @property
    def cause(self) -> str:
        """The exception's type, or the kind of death."""
        return self.message.partition(":")[0] if self.kind == "raised" else self.kind

    def __str__(self) -> str:
        return self.message


UNTRIED = Failure("not tried, after the failures before it", "untried")


def answered(inputs: Sequence[Any], *results: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Like `zip`, without the rows that hold a Failure. The audit reports those itself."""
    return (row for row in zip(inputs, *results, strict=True) if Failure not in map(type, row))


@dataclass(frozen=True)
class Mishap:
    """An input on which a path, a decoder or a template failed when the check did not expect that."""

    source: Any
    """The EncodePath, or the Tokenizer for its other operations."""
    operation: str
    keywords: Mapping[str, Any]
    input: Any
    failure: Failure


@dataclass
class Ledger:
    """One check's account of its inputs, so that a check which skips failed ones cannot pass on them."""

    tried: int = 0
    failed: int = 0
    mishaps: list[Mishap] = field(default_factory=list)
    measures: dict[str, Any] = field(default_factory=dict)
    blocked: str | None = None
    """Why the check saw less than it asked for."""


LEDGER: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


def record(
    source: Any, operation: str, keywords: Mapping[str, Any], inputs: Sequence[Any], results: Sequence[Any]
) -> None:
    if (ledger := LEDGER.get()) is None:
        return
    failed = [(item, result) for item, result in zip(inputs, results, strict=True) if isinstance(result, Failure)]
    if operation in ("render", "chat", "chat_text"):  # A template refuses a conversation by raising.
        failed = [(item, failure) for item, failure in failed if failure.kind in ("crash", "hang")]
    ledger.tried += len(inputs)
    ledger.failed += len(failed)
    ledger.mishaps += [Mishap(source, operation, keywords, *row) for row in failed[:200] if row[1] is not UNTRIED]
