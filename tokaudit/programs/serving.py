"""What goes into and comes out of the operations that use a tokenizer as a server does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokaudit.programs.replies import is_ids, is_text, list_of


@dataclass(frozen=True)
class Call:
    """One use of a tokenizer: `encode`, `call`, `batch` or `decode`."""

    operation: str
    input: Any
    keywords: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Stream:
    """What decoding id by id gives."""

    chunks: tuple[str, ...]
    """The text that each id releases. It is empty while the decoder waits for the rest of a character."""
    whole: str
    """What the same decoder gives for all the ids at once."""

    @property
    def text(self) -> str:
        return "".join(self.chunks)


@dataclass(frozen=True)
class Cost:
    """What one text costs."""

    seconds: float
    """CPU time in the worker."""
    length: int
    """The number of ids, or of characters after a round trip."""


def is_stream(value: Any) -> bool:
    return type(value) is dict and list_of(is_text)(value.get("chunks")) and is_text(value.get("whole"))


def is_cost(value: Any) -> bool:
    if type(value) is not dict or type(value.get("length")) is not int:
        return False
    return type(seconds := value.get("seconds")) is float and 0 <= seconds < math.inf


def is_result(value: Any) -> bool:
    return is_text(value) or is_ids(value) or list_of(is_ids)(value)
