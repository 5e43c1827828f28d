"""Sets of ids as ranges, which is how a report holds them."""

from bisect import bisect_right
from collections.abc import Iterable

Ranges = list[list[int]]
"""Ascending pairs of a first and a last id."""


def ranges(ids: Iterable[int]) -> Ranges:
    found: Ranges = []
    ordered, start = sorted(ids if isinstance(ids, set) else set(ids)), 0
    while start < len(ordered):
        # Within a run, an id less its place is constant, so the run's end is found without walking it.
        end = bisect_right(range(len(ordered)), ordered[start] - start, start, key=lambda at: ordered[at] - at)
        found.append([ordered[start], ordered[end - 1]])
        start = end
    return found
