"""What a renderer knows about its reader."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tokaudit.core.finding import Severity

if TYPE_CHECKING:
    from tokaudit.catalog.registry import Check


@dataclass(frozen=True, kw_only=True)
class View:
    """The defaults suit a file. A format ignores what does not apply to it."""

    width: int = 100
    color: bool = False
    encoding: str = "utf-8"
    verbose: bool = False
    fail_on: Severity = Severity.ERROR
    checks: Mapping[str, "Check"] = field(default_factory=dict)
    """By id, for their manuals and groups. A report can hold checks that are not here."""
