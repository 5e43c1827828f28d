"""The cells of the table of runtimes."""

from collections.abc import Iterable
from typing import NamedTuple

from tokaudit import Finding, Severity


class Cell(NamedTuple):
    outcome: str
    """`pass`, `warning`, `fail`, `skip` or `blocked`."""
    detail: str

    @classmethod
    def of(cls, findings: Iterable[Finding], detail: str) -> "Cell":
        levels = {each.severity for each in findings}
        return cls("fail" if Severity.ERROR in levels else "warning" if Severity.WARNING in levels else "pass", detail)


Compared = tuple[list[Finding], Cell]
NOT_COMPARED: Compared = [], Cell("skip", "")
