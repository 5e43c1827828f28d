"""A witness's texts, cut to the parts that show the defect."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tokaudit.render.difference import shared_start
from tokaudit.render.visible import exact
from tokaudit.report.finding import Message
from tokaudit.wording import counted

_KEPT = 90
"""Characters at each end of a stretch that is cut."""


@dataclass(frozen=True)
class Part:
    text: str
    kind: str
    """`same`, `differs`, or `cut` for words that stand in for what was left out."""


def shared_ends(values: Sequence[Sequence[object]]) -> tuple[int, int]:
    """How many items all values share at the start, and how many more at the end."""
    start = shared_start(values)
    return start, shared_start([value[start:][::-1] for value in values])


def excerpt(text: str, others: Iterable[str | None] = ()) -> list[Part]:
    """`text`, with the stretch marked where it departs from the others."""
    start, tail = shared_ends([text, *(other for other in others if other is not None)])
    stop, parts = len(text) - tail, []
    for stretch, kind in ((text[:start], "same"), (text[start:stop], "differs"), (text[stop:], "same")):
        if len(stretch) > 3 * _KEPT:
            cut = Part(counted(len(stretch) - 2 * _KEPT, "more character"), "cut")
            parts += [Part(exact(stretch[:_KEPT]), kind), cut, Part(exact(stretch[-_KEPT:]), kind)]
        elif stretch:
            parts.append(Part(exact(stretch), kind))
    return parts or [Part("empty", "cut")]


def message_text(message: Message) -> str:
    text = json.dumps(dict(message), ensure_ascii=False, default=str)
    return text if len(text) <= 8 * _KEPT else f"{text[: 4 * _KEPT]} … {text[-4 * _KEPT :]}"
