"""Where a value stands in JSON text, for line numbers and for edits that keep the formatting."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

_decode = json.JSONDecoder().raw_decode
_BLANK = re.compile(r"[ \t\n\r]*")
_COLON = re.compile(r"[ \t\n\r]*:[ \t\n\r]*")
_AFTER_VALUE = re.compile(r"[ \t\n\r]*(?:(,)[ \t\n\r]*|[\]}])")


class Span(NamedTuple):
    """`text[key_start:key_end]` is the quoted key, and `text[start:end]` the value.

    The root and the items of a list have no key: both key offsets equal `start`.
    """

    key_start: int
    key_end: int
    start: int
    end: int


class Spans:
    """Answers many questions about one text, and walks each object or list only once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._members: dict[int, dict[str | int, Span]] = {}

    def at(self, keys: Sequence[str | int]) -> Span | None:
        start = self._past_blanks(0)
        try:
            found = None if keys else Span(start, start, start, _decode(self._text, start)[1])
            for key in keys:
                if start not in self._members:
                    self._members[start] = self._walk(start)
                if (found := self._members[start].get(key)) is None:
                    return None
                start = found.start
        except (ValueError, RecursionError):
            return None
        return found

    def _past_blanks(self, offset: int) -> int:
        return self._expect(_BLANK, offset).end()

    def _expect(self, pattern: re.Pattern[str], offset: int) -> re.Match[str]:
        if match := pattern.match(self._text, offset):
            return match
        raise ValueError(f"not JSON at offset {offset}")

    def _walk(self, opening: int) -> dict[str | int, Span]:
        text = self._text
        members: dict[str | int, Span] = {}
        if not text.startswith(("{", "["), opening):
            return members
        keyed = text[opening] == "{"
        offset = self._past_blanks(opening + 1)
        if text.startswith(("}", "]"), offset):
            return members
        while True:
            key: str | int = len(members)
            key_end = start = offset
            if keyed:
                key, key_end = _decode(text, offset)
                if not isinstance(key, str):
                    raise ValueError(f"no key at offset {offset}")
                start = self._expect(_COLON, key_end).end()
            end = _decode(text, start)[1]
            members[key] = Span(offset, key_end, start, end)
            separator = self._expect(_AFTER_VALUE, end)
            if not separator[1]:
                return members
            offset = separator.end()


def span(text: str, keys: Sequence[str | int]) -> Span | None:
    """The place of the value at `keys`, or None. Of two equal keys the last wins, as in `json.loads`."""
    return Spans(text).at(keys)
