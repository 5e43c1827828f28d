"""Reads ranges of ids out of measures, which a plugin or an edited report may have filled with anything."""

from collections.abc import Mapping, Sequence
from typing import Any

_MOST_LISTED = 3


def mapping(value: object) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {}


def read_ranges(value: object) -> list[range]:
    pairs = [pair for pair in value if isinstance(pair, list | tuple)] if isinstance(value, list | tuple) else []
    return [range(pair[0], pair[1] + 1) for pair in pairs if [*map(type, pair)] == [int, int] and pair[0] <= pair[1]]


def read_names(value: object) -> dict[int, str]:
    return {int(id): str(name) for id, name in mapping(value).items() if str(id).removeprefix("-").isdecimal()}


def size(ranges: Sequence[range]) -> int:
    """`len` overflows on a table as large as a config may claim."""
    return sum(ids.stop - ids.start for ids in ranges)


def described(ranges: Sequence[range]) -> str:
    parts = [str(ids.start) if size([ids]) == 1 else f"{ids.start}–{ids.stop - 1}" for ids in ranges[:_MOST_LISTED]]
    return ", ".join(parts) + (f" and {size(ranges[_MOST_LISTED:]):,} more" if len(ranges) > _MOST_LISTED else "")
