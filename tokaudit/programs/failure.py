"""What an input gives when it gives no result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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

    @property
    def is_exhaustion(self) -> bool:
        """Whether time, memory or room ran out, or the worker died. A busy machine can cause that too."""
        return self.cause in ("crash", "hang", "TimeoutError", "MemoryError", "OSError")

    def __str__(self) -> str:
        return self.message


UNTRIED = Failure("not tried, after the failures before it", "untried")


def answered(inputs: Sequence[Any], *results: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Like `zip`, without the rows that hold a Failure. The audit reports those itself."""
    return (row for row in zip(inputs, *results, strict=True) if Failure not in map(type, row))
