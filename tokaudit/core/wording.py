"""Lists, counts and ranges in words."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

SHOWN = 10


def listed(items: Iterable[object]) -> str:
    """The first ten, and a count of the rest: "a, b and c"."""
    names = [str(item) for item in items]
    if len(names) > SHOWN:
        names[SHOWN:] = [f"{len(names) - SHOWN:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """`counted(7, "token has", "tokens have")` is "7 tokens have"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def stretches(numbers: Iterable[int], name: Callable[[int], str] = str) -> list[str]:
    """Consecutive numbers as ranges: 1, 2, 3 and 7 give "1-3" and "7"."""
    groups = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ["-".join(map(name, sorted({run[0], run[-1]}))) for run in runs]


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many characters or ids two sequences start with in common."""
    if one == other[: len(one)]:
        return len(one)
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


class Announcement(str):
    """A stage of progress that is shown even where there is no terminal, such as a download of gigabytes."""
