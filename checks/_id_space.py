"""Sorts ids into the regions that the HTML report draws, as ranges."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

from tokaudit import Audit

Ranges = list[list[int]]
"""Ascending pairs of a first and a last id."""

RESERVED_NAME = re.compile(r"[<\[].{0,80}(?:reserved|unused|placeholder|dummy|SPECIAL_\d).{0,80}[>\]]")
MOST_NAMES = 16


def ranges(ids: Iterable[int]) -> Ranges:
    found: Ranges = []
    for id in sorted(set(ids)):
        if found and found[-1][1] == id - 1:
            found[-1][1] = id
        else:
            found.append([id, id])
    return found


def measure_id_space(audit: Audit, rows: int, past: Mapping[int, str]) -> None:
    """Each row is in exactly one region. `past` has the ids outside the table, with their text where they have one."""
    vocabulary = audit.vocabulary
    used = {id for id in vocabulary.values() if 0 <= id < rows}
    reserved = used.intersection(id for text, id in vocabulary.items() if RESERVED_NAME.fullmatch(text))
    added = used.intersection(token.id for token in (*audit.added, *audit.controls)) - reserved
    # The table may be of any size, so its empty rows are never listed one by one.
    edges = pairwise([[-1, -1], *ranges(used), [rows, rows]])
    audit.measure(
        id_space={
            "base": ranges(used - added - reserved),
            "added": ranges(added),
            "reserved": ranges(reserved),
            "padding": [[low + 1, high - 1] for (_, low), (high, _) in edges if high > low + 1],
            "past_table": ranges(past),
        },
        past_table_names={str(id): past[id] for id in sorted(past)[:MOST_NAMES] if past[id]},
    )
