"""How a check words a finding."""

from collections.abc import Iterable, Sequence
from functools import partial

from tokaudit.auditing.scripts import show_places
from tokaudit.report.finding import Finding, Location, Severity, Witness

SHOWN = 10


def finding(
    severity: Severity,
    kind: str,
    message: str,
    *,
    fix: str,
    subjects: Iterable[object] = (),
    at: Location | None = None,
    also: Sequence[Location | None] = (),
    witness: Witness | None = None,
    script: str = "",
) -> Finding:
    """`subjects` are all that is at fault (tokens, keys, paths), and never a random witness: baselines compare them.

    The snippet that reproduces it is `script`, else the witness's, else one that prints the places `at` and `also`.
    """
    return Finding(
        kind=kind,
        severity=Severity(severity),
        message=message,
        fix=fix,
        subjects=tuple(dict.fromkeys(map(str, subjects))),
        location=at,
        witness=witness,
        reproduce=script or (witness.script if witness else "") or show_places(filter(None, [at, *also])),
    )


error = partial(finding, Severity.ERROR)
warning = partial(finding, Severity.WARNING)
note = partial(finding, Severity.NOTE)


def listed(items: Iterable[object]) -> str:
    """The first ten, and a count of the rest: "a, b and c"."""
    names = [str(item) for item in items]
    if len(names) > SHOWN:
        names[SHOWN:] = [f"{len(names) - SHOWN:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """`counted(7, "token has", "tokens have")` is "7 tokens have"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
