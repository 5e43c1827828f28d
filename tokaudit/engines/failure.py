"""What an input gives when it gives no result, and the record of those that a check did not expect."""

import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from tokaudit.report.finding import Witness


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


@dataclass(frozen=True)
class Mishap:
    """An unexpected failure, with the means to shrink and show it."""

    loader: str
    action: Literal["encode", "decode", "chat"]
    input: Any
    failure: Failure
    retry: Callable[[Sequence[Any]], Sequence[Any]]
    witness: Callable[[Any], Witness]

    @property
    def key(self) -> tuple[str, str]:
        return self.loader, self.failure.cause


@dataclass
class Ledger:
    """Counts one check's inputs, so that a check which skips failed ones cannot pass on them."""

    tried: int = 0
    failed: int = 0
    mishaps: list[Mishap] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


LEDGER: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


def record(inputs: Sequence[Any], results: Sequence[Any], mishap: Callable[[Any, Failure], Mishap]) -> None:
    if (ledger := LEDGER.get()) is None:
        return
    failed = [(item, result) for item, result in zip(inputs, results, strict=True) if isinstance(result, Failure)]
    with ledger.lock:
        ledger.tried += len(inputs)
        ledger.failed += len(failed)
        ledger.mishaps += [mishap(item, failure) for item, failure in failed[:200] if failure.kind != "untried"]
