"""Where sequences differ: the results of several paths, or two versions of a text."""

from collections.abc import Sequence
from difflib import SequenceMatcher


def shared_start(values: Sequence[Sequence[object]]) -> int:
    differing = (at for at, column in enumerate(zip(*values, strict=False)) if len(set(column)) > 1)
    return next(differing, min(map(len, values), default=0))


def changed_stretches(old: Sequence[str], new: Sequence[str]) -> list[tuple[range, range]]:
    """Each stretch of `old` that gave way, with the stretch of `new` that took its place."""
    # difflib takes long over a vocabulary's million lines, so it sees only the part that differs.
    lead, trail = shared_ends([old, new])
    matcher = SequenceMatcher(None, old[lead : len(old) - trail], new[lead : len(new) - trail])
    codes = ([lead + at for at in code[1:]] for code in matcher.get_opcodes() if code[0] != "equal")
    return [(range(code[0], code[1]), range(code[2], code[3])) for code in codes]


def shared_ends(values: Sequence[Sequence[object]]) -> tuple[int, int]:
    """How many items all values share at the start, and how many more at the end."""
    start = shared_start(values)
    return start, shared_start([value[start:][::-1] for value in values])
