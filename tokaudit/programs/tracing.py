"""How a chat template came to write its text."""

from dataclasses import dataclass
from typing import Any

from tokaudit.programs.replies import is_text, list_of

Span = tuple[int, int]


@dataclass(frozen=True)
class Trace:
    """One rendering of a chat template, with where its parts came from."""

    text: str
    mask: tuple[Span, ...]
    """The stretches of `text` that `{% generation %}` marks."""
    writes: tuple[tuple[int, str], ...]
    """Each line of the template that wrote something, and what, in order. A macro's lines come before its caller's."""
    failed_at: int | None
    """The line at which it raised. Then there is no text."""

    def line_of(self, span: Span | None) -> int | None:
        """The line that wrote this stretch of the text, or else the one that raised."""
        if span is None or self.failed_at:
            return self.failed_at
        for needle in (self.text[span[0] : span[1]], self.text[span[0] : span[1]].strip()[:8]):
            writers = [line for line, text in self.writes for _ in range(text.count(needle))] if needle else []
            if writers:
                # Where every copy of the text has one writer, its rank tells which. Else a macro wrote it first.
                each_once = len(writers) == self.text.count(needle)
                return writers[min(self.text.count(needle, 0, span[0]), len(writers) - 1) if each_once else 0]
        return None


def is_trace(value: Any) -> bool:
    def pairs(second: type) -> Any:
        return list_of(lambda pair: type(pair) is list and list(map(type, pair)) == [int, second])

    if type(value) is not dict or type(value.get("failed_at")) not in (int, type(None)):
        return False
    return bool(is_text(value.get("text")) and pairs(int)(value.get("mask")) and pairs(str)(value.get("writes")))


def as_trace(value: dict[str, Any]) -> Trace:
    mask, writes = (tuple(map(tuple, value[name])) for name in ("mask", "writes"))
    return Trace(value["text"], mask, writes, value.get("failed_at"))
