"""What a renderer knows about its reader."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from tokaudit.report.finding import Severity


class Described(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def doc(self) -> str: ...
    @property
    def group(self) -> str: ...
    @property
    def static(self) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class View:
    """The defaults suit a file. A format ignores what does not apply to it."""

    width: int = 100
    color: bool = False
    encoding: str = "utf-8"
    verbose: bool = False
    fail_on: Severity = Severity.ERROR
    checks: Mapping[str, Described] = field(default_factory=dict)
    """The manual of each check, by id. A report can hold checks that are not here."""
