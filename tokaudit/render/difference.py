"""Where the results of several paths begin to differ."""

from collections.abc import Sequence


def shared_start(values: Sequence[Sequence[object]]) -> int:
    differing = (at for at, column in enumerate(zip(*values, strict=False)) if len(set(column)) > 1)
    return next(differing, min(map(len, values), default=0))
