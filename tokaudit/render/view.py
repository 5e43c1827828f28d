"""What a renderer knows about its reader."""

from dataclasses import dataclass

from tokaudit.report.finding import Severity


@dataclass(frozen=True, kw_only=True)
class View:
    """The defaults suit a file. A format ignores what does not apply to it."""

    width: int = 100
    color: bool = False
    encoding: str = "utf-8"
    verbose: bool = False
    fail_on: Severity = Severity.ERROR
