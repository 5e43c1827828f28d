"""Sorts ids into the regions that the HTML report draws, as ranges."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import pairwise

from tokaudit import Audit

Ranges = list[list[int]]
"""Ascending pairs of a first and a last id."""

RESERVED_NAME = re.compile(r"[<\[].{0,80}(?:reserved|unused|placeholder|dummy|SPECIAL_\d).{0,80}[>\]]")
MOST_NAMES = 16


def ranges(ids: Iterable[int]) -> Ranges:
    found: Ranges = []
    ordered, start = sorted(ids if isinstance(ids, set) else set(ids)), 0
    while start < len(ordered):
        # Within a run, an id less its place is constant, so the run's end is found without walking it.
        end = bisect_right(range(len(ordered)), ordered[start] - start, start, key=lambda at: ordered[at] - at)
        found.append([ordered[start], ordered[end - 1]])
        start = end
    return found


def measure_id_space(audit: Audit, rows: int, past: Mapping[int, str]) -> None:
    """Each row is in exactly one region. `past` has the ids outside the table, with their text where they have one."""
    vocabulary = audit.vocabulary
    used = set(vocabulary.values())
    if used and not 0 <= min(used) <= max(used) < rows:
        used = {id for id in used if 0 <= id < rows}
    reserved = used.intersection(vocabulary[text] for text in filter(RESERVED_NAME.fullmatch, vocabulary))
    added = used.intersection(token.id for token in (*audit.added, *audit.controls)) - reserved
    # The table may be of any size, so its empty rows are never listed one by one.
    edges = pairwise([[-1, -1], *ranges(used), [rows, rows]])
    audit.measure(
        id_space={
            "base": ranges(used - (added | reserved)),
            "added": ranges(added),
            "reserved": ranges(reserved),
            "padding": [[low + 1, high - 1] for (_, low), (high, _) in edges if high > low + 1],
            "past_table": ranges(past),
        },
        past_table_names={str(id): past[id] for id in sorted(past)[:MOST_NAMES] if past[id]},
    )
