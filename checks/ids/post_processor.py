"""What the post-processor of tokenizer.json puts around a text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokaudit import Audit

FILE = "tokenizer.json"
Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Frame:
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @property
    def ids(self) -> tuple[int, ...]:
        return self.before + self.after


def written_ids(audit: Audit) -> Iterator[tuple[str, int, Keys]]:
    """Each token that the post-processor or the padding names, with the id that it writes for it."""
    rows: list[tuple[Any, Any, Keys]] = []
    for keys, step in _steps(audit):
        rows += [(*_pair(step.get(key)), (*keys, key)) for key in ("cls", "sep")]
        for name, entry in _object(step.get("special_tokens")).items():
            pairs = zip(_list(_object(entry).get("tokens")), _list(_object(entry).get("ids")), strict=False)
            rows += [(text, id, (*keys, "special_tokens", name)) for text, id in pairs]
    padding = _object(audit.files.get(FILE, "padding"))
    rows.append((padding.get("pad_token"), padding.get("pad_id"), ("padding",)))
    return (row for row in rows if isinstance(row[0], str) and type(row[1]) is int)


def file_frame(audit: Audit) -> Frame | None:
    """None where there is no such file to read."""
    if not audit.files.json(FILE):
        return None
    frame = Frame()
    for _, step in _steps(audit):
        sides = [[_pair(step.get("cls"))[1]], [_pair(step.get("sep"))[1]]]
        side = 0
        for item in map(_object, _list(step.get("single"))):
            side = 1 if "Sequence" in item else side
            name = str(_object(item.get("SpecialToken")).get("id"))
            sides[side] += _list(_object(_object(step.get("special_tokens")).get(name)).get("ids"))
        before, after = (tuple(id for id in ids if type(id) is int) for ids in sides)
        frame = Frame(before + frame.before, frame.after + after)
    return frame


def _steps(audit: Audit) -> Iterator[tuple[Keys, dict[str, Any]]]:
    pending: list[tuple[Keys, Any]] = [(("post_processor",), audit.files.get(FILE, "post_processor"))]
    while pending:
        keys, value = pending.pop()
        yield keys, (step := _object(value))
        pending += reversed([((*keys, "processors", n), each) for n, each in enumerate(_list(step.get("processors")))])


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _pair(value: Any) -> tuple[Any, Any]:
    return (value[0], value[1]) if len(_list(value)) == 2 else (None, None)
