"""What the post-processor of tokenizer.json puts around a text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokaudit import Audit
from tokaudit.source.files.names import TOKENIZER_FILE

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Frame:
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @property
    def ids(self) -> tuple[int, ...]:
        return self.before + self.after


@dataclass(frozen=True)
class WrittenId:
    """A token that the post-processor or the padding names, with the id that it writes for it."""

    text: str
    id: int
    keys: Keys
    """The way to its entry in the file."""
    id_keys: Keys
    """The way from that entry to the id."""

    @property
    def is_padding(self) -> bool:
        return self.keys == ("padding",)


def written_ids(audit: Audit) -> Iterator[WrittenId]:
    rows: list[tuple[Any, Any, Keys, Keys]] = []
    for keys, step in _steps(audit):
        rows += [(*_pair(step.get(key)), (*keys, key), (1,)) for key in ("cls", "sep")]
        for name, entry in _object(step.get("special_tokens")).items():
            pairs = zip(_list(_object(entry).get("tokens")), _list(_object(entry).get("ids")), strict=False)
            rows += [(text, id, (*keys, "special_tokens", name), ("ids", n)) for n, (text, id) in enumerate(pairs)]
    padding = _object(audit.files.get(TOKENIZER_FILE, "padding"))
    rows.append((padding.get("pad_token"), padding.get("pad_id"), ("padding",), ("pad_id",)))
    return (WrittenId(*row) for row in rows if isinstance(row[0], str) and type(row[1]) is int)


def framing_ids(audit: Audit) -> Iterator[int]:
    """Every id that the post-processor holds, whether or not it names a token for it."""
    for _, step in _steps(audit):
        entries = map(_object, _object(step.get("special_tokens")).values())
        for ids in (step.get("cls"), step.get("sep"), *(entry.get("ids") for entry in entries)):
            yield from (id for id in _list(ids) if type(id) is int)


def file_frame(audit: Audit) -> Frame | None:
    """None where there is no such file to read."""
    if not audit.files.json(TOKENIZER_FILE):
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
    pending: list[tuple[Keys, Any]] = [(("post_processor",), audit.files.get(TOKENIZER_FILE, "post_processor"))]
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
