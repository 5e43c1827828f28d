"""Names many numbers in few words."""

from collections.abc import Callable, Iterable
from itertools import groupby


def stretches(numbers: Iterable[int], name: Callable[[int], str] = str) -> list[str]:
    """Consecutive numbers as ranges: 1, 2, 3 and 7 give "1-3" and "7"."""
    groups = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ["-".join(map(name, sorted({run[0], run[-1]}))) for run in runs]
