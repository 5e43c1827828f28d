"""Sorts ids into the regions that the HTML report draws, as ranges."""

from collections.abc import Mapping
from itertools import pairwise

from tokaudit import Audit
from tokaudit.core.id_ranges import ranges

MOST_NAMES = 16


def measure_id_space(audit: Audit, rows: int, past: Mapping[int, str]) -> None:
    """Each row is in exactly one region. `past` has the ids outside the table, with their text where they have one."""
    vocabulary = audit.vocabulary
    used = set(vocabulary.values())
    if used and not 0 <= min(used) <= max(used) < rows:
        used = {id for id in used if 0 <= id < rows}
    reserved = used.intersection(audit.vocab.reserved)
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
