"""Changes to a JSON file that leave every other character as it is."""

import json
import re
from collections.abc import Iterable
from typing import Any

from tokaudit.core.edit import DELETE, Edit
from tokaudit.source.files.folder import Files
from tokaudit.source.files.jsonspan import Span, Spans

Keys = tuple[str | int, ...]
_BLANKS = " \t\r\n"
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")


def applied(files: Files, edits: Iterable[Edit]) -> dict[str, bytes]:
    """The new content of each file that the edits change."""
    texts: dict[str, str] = {}
    for edit in edits:
        texts[edit.file] = edited(texts.get(edit.file) or files.text(edit.file), edit.keys, edit.value)
    return {name: text.encode() for name, text in sorted(texts.items()) if text != files.text(name)}


def edited(text: str, keys: Keys, value: Any) -> str:
    if not keys:
        return str(value)
    spans = Spans(text)
    if value is DELETE:
        while member := spans.at(keys):  # A key may be written twice, and the earlier one would take over.
            spans = Spans(text := _without(text, member))
        return text
    if member := spans.at(keys):
        return text[: member.start] + _spelled(value, text[member.start : member.end]) + text[member.end :]
    holder = spans.at(keys[:-1])
    if not holder or text[holder.start] != "{":
        raise ValueError(f"There is no object to hold {keys}.")
    entry = json.dumps(keys[-1])
    if not (names := list(json.loads(text[holder.start : holder.end]))):
        return f"{text[: holder.start + 1]}{entry}: {json.dumps(value)}{text[holder.start + 1 :]}"
    # In alphabetical place, as transformers writes its configs.
    follower = next((name for name in names if name > keys[-1]), None)
    neighbour = spans.at((*keys[:-1], names[-1] if follower is None else follower))
    assert neighbour
    colon = text[neighbour.key_end : neighbour.start]
    gap = text[_blanks_start(text, neighbour.key_start) : neighbour.key_start] or " " * colon.endswith(" ")
    entry += colon + json.dumps(value)
    if follower is None:
        return f"{text[: neighbour.end]},{gap}{entry}{text[neighbour.end :]}"
    return f"{text[: neighbour.key_start]}{entry},{gap}{text[neighbour.key_start :]}"


def _without(text: str, member: Span) -> str:
    if comma := _COMMA.match(text, member.end):
        return text[: member.key_start] + text[comma.end() :]
    start = _blanks_start(text, member.key_start)
    if text[start - 1] == ",":
        start = _blanks_start(text, start - 1)
    return text[:start] + text[member.end :]


def _blanks_start(text: str, end: int) -> int:
    return len(text[:end].rstrip(_BLANKS))


def _spelled(value: Any, old: str) -> str:
    """A list that had a line for each item keeps that layout."""
    if isinstance(value, list) and value and (opening := re.match(r"\[(\r?\n[ \t]*)(?=[^\s\]])", old)):
        items = ",".join(opening[1] + json.dumps(item) for item in value)
        return f"[{items}{old[_blanks_start(old, len(old) - 1) :]}"
    return json.dumps(value)
