"""The summary of several targets, on a terminal."""

from collections.abc import Sequence

from rich.text import Text

from tokaudit.core.finding import Severity
from tokaudit.core.wording import counted
from tokaudit.report.formats import summary
from tokaudit.report.formats.findings import badge, write_compact, write_full, write_gist
from tokaudit.report.formats.fleet import Cohort, Defect, Fleet
from tokaudit.report.formats.page import INDENT, Page
from tokaudit.report.model import AuditResult, Verdict

_MOST_PASSING = 10
_MOST_FOR_A_DEFECT = 3


def write_fleet(page: Page, fleet: Fleet) -> None:
    for cohort in fleet.cohorts:
        page.gap()
        _write_cohort(page, cohort)
    page.gap()
    if fleet.defects:
        page.paragraph(Text(counted(len(fleet.defects), "distinct finding"), "bold"))
        page.gap()
    for defect in fleet.defects:
        _write_defect(page, defect)
    for caveat in fleet.caveats:
        page.gap()
        page.paragraph(page.text(caveat, "bold"))


def _write_cohort(page: Page, cohort: Cohort) -> None:
    first, several = cohort.audits[0], len(cohort.audits) > 1
    parts = [page.text(cohort.size if several else _name(first), "bold")]
    if first.reason is None:
        parts.append(Text(summary.counts(first) + (" each" if several and cohort.defects else "")))
    if scope := summary.scope(first):
        parts.append(Text(scope, "bold yellow"))
    if cohort.defects:
        parts.append(Text(" ".join(f"[{defect.number}]" for defect in cohort.defects), "dim"))
    page.pack(badge(first.verdict), parts, "  ")
    if several:
        # Every target that needs action is named.
        brief = first.verdict is Verdict.PASS and not page.view.verbose
        page.pack(Text(" " * INDENT), _names(page, cohort.audits, _MOST_PASSING if brief else None), "  ")
    for gap in cohort.gaps:
        page.hang(Text.assemble((" " * INDENT + "? ", "bold yellow")), page.text(gap))


def _write_defect(page: Page, defect: Defect) -> None:
    finding, label = defect.finding, defect.label
    size = counted(len(defect.audits), "audit")
    if summary.fails(finding, page.view.fail_on):
        write_full(page, label, finding)
    elif finding.ignored is None and finding.severity is Severity.WARNING:
        write_compact(page, label, finding)
    else:
        write_gist(page, f"{label} ({size})", finding)
        return
    head = Text.assemble((f"{' ' * INDENT}in {size}  ", "bold"))
    page.pack(head, _names(page, defect.audits, _MOST_FOR_A_DEFECT), "  ")
    page.gap()


def _names(page: Page, audits: Sequence[AuditResult], most: int | None) -> list[Text]:
    names = [page.text(_name(audit)) for audit in audits[:most]]
    return names + ([Text(f"and {len(audits) - len(names):,} more", "dim")] if len(names) < len(audits) else [])


def _name(audit: AuditResult) -> str:
    return summary.name(audit) + (" (cached)" if audit.cached else "")
