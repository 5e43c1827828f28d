"""What an input gives when it gives no result, and a load when it gives no tokenizer."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

LONGEST_MESSAGE = 500


@dataclass(frozen=True)
class Failure:
    """The result for an input on which the tokenizer raised, crashed or hung.

    `untried` marks the rest of a batch that was given up because its failures were too costly.
    """

    message: str
    kind: Literal["raised", "crash", "hang", "untried"] = "raised"
    _: KW_ONLY
    exception: str = field(default="", compare=False)
    """The name of the exception's type, where one was raised."""
    words: str = field(default="", compare=False)
    """What the exception or the server said, with nothing added."""
    exit_code: int | None = field(default=None, compare=False)
    """That of the worker that crashed. A signal's number is negated."""
    status: int | None = field(default=None, compare=False)
    """The HTTP status with which a server refused."""
    missing_packages: tuple[str, ...] = ()
    """The modules whose absence caused it."""

    @classmethod
    def raised(cls, exception: str, words: str, **fields: Any) -> Self:
        """The failure for an exception of this type, with these words."""
        message = f"{exception}: {words}" if words else exception
        return cls(message[:LONGEST_MESSAGE], exception=exception, words=words, **fields)

    @property
    def cause(self) -> str:
        """The exception's type, the status as in `HTTP 500`, or the kind of death."""
        if self.kind != "raised":
            return self.kind
        if self.status:
            return f"HTTP {self.status}"
        # A plugin may give a message alone, which by convention starts with the type.
        return self.exception or self.message.partition(":")[0]

    @property
    def is_exhaustion(self) -> bool:
        """Whether time, memory or room ran out, or the worker died. A busy machine can cause that too."""
        return self.cause in ("crash", "hang", "TimeoutError", "MemoryError", "OSError")

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class LoadFailure(Failure):
    """Why a loader gave no tokenizer."""

    kind: Literal["raised", "crash", "hang"] = field(default="raised", kw_only=True)
    missing_packages: tuple[str, ...] = ()
    frames: tuple[tuple[str, int], ...] = ()
    """The (file, line) pairs of repository code that the error passed through, innermost last."""
    float_fields: tuple[str, ...] = field(default=(), kw_only=True)
    """The keys of config.json, with dots between levels, that hold an integer where transformers wants a float."""


UNTRIED = Failure("not tried, after the failures before it", "untried")


def answered(inputs: Sequence[Any], *results: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Like `zip`, without the rows that hold a Failure. The audit reports those itself."""
    return (row for row in zip(inputs, *results, strict=True) if Failure not in map(type, row))
