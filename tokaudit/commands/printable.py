"""The results that Python callers get, which print themselves. Their plain classes lie below the renderers."""

from dataclasses import dataclass, field, fields
from html import escape
from typing import Any

from tokaudit.catalog.registry import installed_checks
from tokaudit.commands.diff.model import Diff
from tokaudit.core.finding import Severity
from tokaudit.core.wording import listed
from tokaudit.report.formats import render, summary
from tokaudit.report.formats.gaps import gaps
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import visible
from tokaudit.report.model import Report, Verdict


@dataclass(frozen=True, eq=False, repr=False)
class PrintableReport(Report):
    fail_on: Severity = field(default=Severity.ERROR, repr=False)

    __hash__ = Report.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and _values(self, Report) == _values(other, Report)

    def __bool__(self) -> bool:
        """Whether it passed, so that `assert report` is no check that cannot fail."""
        return self.verdict is Verdict.PASS

    def __repr__(self) -> str:
        counting = [each for audit in self.audits for check in audit.checks for each in summary.counting(check)]
        worst = sorted(counting, key=summary.urgency)
        said = [f"{summary.label(each.check, each)}: {summary.first_sentence(each.message)}" for each in worst]
        said += [str(gap) for audit in self.audits for gap in gaps(audit)]
        targets = listed(dict.fromkeys(audit.target for audit in self.audits))
        return visible(f"<Report on {targets}, {self.verdict}{': ' * bool(said)}{' '.join(said)}>")

    def __str__(self) -> str:
        return self._as("text").rstrip("\n")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        """In a frame, so that the page keeps its policy and its styles stay out of the notebook."""
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<iframe title="tokaudit" sandbox="" style="{style}" srcdoc="{escape(self._as("html"))}"></iframe>'

    def _as(self, format: str) -> str:
        return render(self, format, View(fail_on=self.fail_on, checks=installed_checks()))


class PrintableDiff(Diff):
    __hash__ = Diff.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Diff) and _values(self, Diff) == _values(other, Diff)

    def __str__(self) -> str:
        from tokaudit.commands.diff.render import as_text

        return as_text(self, View()).rstrip("\n")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _values(result: Report | Diff, plain: type[Report | Diff]) -> list[object]:
    return [getattr(result, each.name) for each in fields(plain)]
