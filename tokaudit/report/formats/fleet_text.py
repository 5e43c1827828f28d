"""The summary of several targets, on a terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from tokaudit.core.finding import Severity
from tokaudit.core.wording import counted
from tokaudit.report.formats import summary
from tokaudit.report.formats.findings import badge, write_compact, write_full, write_gist
from tokaudit.report.formats.fleet import Cohort, Defect, Fleet
from tokaudit.report.formats.grid_text import LOOKS, UNFINISHED
from tokaudit.report.formats.page import INDENT, Page
from tokaudit.report.model import AuditResult, Verdict

_MOST_PASSING = 10
_MOST_FOR_A_DEFECT = 3
_KEY = {"fail": "fails", "warning": "warns", "blocked": "did not finish", "pass": "passes", "skip": "skipped"}


def write_fleet(page: Page, fleet: Fleet) -> None:
    margin = max(badge(cohort.audits[0].verdict).cell_len for cohort in fleet.cohorts)
    page.gap()
    for place, check in enumerate(fleet.checks):
        page.paragraph(Text.assemble(" " * margin, ("| " * place, "dim"), page.text(check)))
    for cohort in fleet.cohorts:
        _write_cohort(page, cohort, fleet.checks, margin)
    if fleet.checks:
        keys = [f"{page.glyph(LOOKS.get(outcome, UNFINISHED)[0])} {word}" for outcome, word in _KEY.items()]
        quiet = [f"{counted(fleet.quiet, 'more check')} found no error or warning"] * bool(fleet.quiet)
        page.pack(Text(" " * margin), [page.text(each, "dim") for each in keys + quiet], "  ")
    page.gap()
    if fleet.defects:
        page.paragraph(Text(counted(len(fleet.defects), "distinct finding"), "bold"))
        page.gap()
    is_passing = all(cohort.audits[0].verdict is not Verdict.FAIL for cohort in fleet.cohorts)
    notes: Counter[str] = Counter()
    for defect in fleet.defects:
        if defect.finding.severity is Severity.NOTE and defect.finding.ignored is None and page.view.fail_on.rank:
            notes[defect.label] += len(defect.audits)
        else:
            _write_defect(page, defect, is_passing)
    if notes:
        named = [page.text(f"{label} ({count:,})") for label, count in notes.most_common()]
        page.pack(page.text(f"{page.glyph('·')} notes  ", "bold cyan"), named, ", ")
    for caveat in fleet.caveats:
        page.gap()
        page.paragraph(page.text(caveat, "bold"))


def _write_cohort(page: Page, cohort: Cohort, checks: Sequence[str], margin: int) -> None:
    """Every target that needs action is named."""
    first, head = cohort.audits[0], badge(cohort.audits[0].verdict)
    head.pad_right(margin - head.cell_len)
    for outcome in cohort.cells(checks):
        mark, style = LOOKS.get(outcome, UNFINISHED)
        head += Text.assemble((f"{page.glyph(mark) if outcome else ' '} ", style))
    head += " " * bool(checks)
    after = [Text(summary.counts(first), "dim")] * (first.reason is None)
    after += [Text(scope, "bold yellow")] if (scope := summary.scope(first)) else []
    brief = first.verdict is Verdict.PASS and not page.view.verbose
    names = _names(page, cohort.audits, _MOST_PASSING if brief else None)
    for name in [Text(cohort.size, "bold")] if cohort.is_large else names:
        page.pack(head, [name, *after], "  ")
    if cohort.is_large:
        page.pack(Text(" " * INDENT), names, "  ")
    for gap in cohort.gaps:
        page.hang(Text.assemble((" " * margin + "? ", "bold yellow")), page.text(gap))


def _write_defect(page: Page, defect: Defect, is_passing: bool) -> None:
    finding, label = defect.finding, defect.label
    size = counted(len(defect.audits), "audit")
    if summary.fails(finding, page.view.fail_on):
        write_full(page, label, finding)
    elif finding.ignored is None and finding.severity is Severity.WARNING:
        (write_compact if is_passing else write_gist)(page, label, finding)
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
