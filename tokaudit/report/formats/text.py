"""The terminal report: the verdict, then what needs action, then what was looked at."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import IntEnum

from rich.text import Text

from tokaudit.core.finding import Finding, Severity
from tokaudit.core.wording import counted, listed
from tokaudit.report.formats import summary
from tokaudit.report.formats.costs import costs
from tokaudit.report.formats.findings import badge, write_brief, write_compact, write_full, write_gist
from tokaudit.report.formats.fleet import fleet
from tokaudit.report.formats.fleet_text import write_fleet
from tokaudit.report.formats.gaps import UNFINISHED, caveats
from tokaudit.report.formats.grid import grids, repeats
from tokaudit.report.formats.grid_text import write_costs, write_grid, write_runtimes
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.review import review
from tokaudit.report.formats.runtimes import runtime_table
from tokaudit.report.formats.supports import supports_line
from tokaudit.report.formats.view import View
from tokaudit.report.formats.witness import labels
from tokaudit.report.model import AuditResult, CheckResult, Report, Status, Verdict

SCREEN_LINES = 24
_HINTS = "-v shows every detail and a script.", "`tokaudit explain CHECK/KIND` says more."
_MOST_BEFORE_A_REASON = 3
_DRAWN = ("example", "runtimes")
"""The measures that a report shows as a figure, and not in a list."""


class _Density(IntEnum):
    """How much an audit gives up: a passing one to fit on a screen, and a failing one so that its errors stand out."""

    ROOMY = 0
    NOTES_IN_A_SENTENCE = 1
    NOTES_NAMED = 2
    WARNINGS_IN_A_SENTENCE = 3
    ERRORS_ALONE = 4
    """A warning loses its fix too."""


def render(report: Report, view: View) -> str:
    fits_a_screen = len(report.audits) == 1 and report.verdict is Verdict.PASS and not view.verbose
    fits_a_screen = fits_a_screen and report.audits[0].not_examined is None and not runtime_table(report.audits[0])
    # A template's warnings are all that its author came for, so they keep their witnesses.
    densest = (
        _Density.NOTES_IN_A_SENTENCE
        if all(map(summary.is_template, report.audits))
        else _Density.WARNINGS_IN_A_SENTENCE
    )
    for density in _Density:
        text = _render(report, view, density)
        if not fits_a_screen or density is densest or text.count("\n") <= SCREEN_LINES:
            break
    return text


def _render(report: Report, view: View, density: _Density) -> str:
    page = Page(view)
    if len(report.audits) != 1:
        page.hang(badge(report.verdict), Text(summary.tally(report)))
    if several := fleet(report):
        write_fleet(page, several)
    if view.verbose or not several:
        for grid in grids(report):
            page.gap()
            write_grid(page, grid)
        for audit in report.audits:
            page.gap()
            _write_audit(page, audit, density, ("", []) if view.verbose else repeats(report, audit))
    if table := costs(report):
        page.gap()
        write_costs(page, table)
    page.gap()
    for notice in report.notices:
        page.hang(Text.assemble(("! notice  ", "bold yellow")), page.text(notice))
    if report.findings and not view.verbose:
        page.gap()
        page.pack(Text(), [Text(hint, "dim") for hint in _HINTS], " ")
    if offer := summary.fix_offer(report):
        page.paragraph(page.text(offer, "green"))
    return str(page).rstrip("\n") + "\n"


def _write_audit(page: Page, audit: AuditResult, density: _Density, repeated: tuple[str, list[Finding]]) -> None:
    name = page.text(summary.name(audit), "bold")
    if audit.reason is not None:
        page.hang(badge(audit.verdict), name)
        page.hang(Text("  "), page.text(audit.reason))
        return
    verdict = [name, Text(summary.counts(audit)), Text(summary.scope(audit), "bold yellow")]
    page.pack(badge(audit.verdict), list(filter(None, verdict)), "  ")
    page.pack(Text(), [page.text(part, "dim") for part in summary.context(audit)], f" {page.glyph('·')} ")
    if supported := supports_line(audit):
        page.paragraph(page.text(supported, "dim"))
    if table := runtime_table(audit):
        page.gap()
        write_runtimes(page, table)
    release, same = repeated
    own, inherited = summary.apart([pair for pair in summary.ranked(audit) if pair[1] not in same])
    if audit.verdict is Verdict.FAIL and not page.view.verbose:
        density = _Density.ERRORS_ALONE
    _write_findings(page, own, density)
    if inherited:
        page.gap()
        page.hang(page.text("inherited  ", "bold"), page.text(summary.inheritance(inherited, page.view.fail_on)))
        _write_findings(page, inherited, density)
    if same:
        ids = dict.fromkeys(id for id, finding in summary.ranked(audit) if finding in same)
        head = page.text(f"= {counted(len(same), 'finding')} as under {release}  ", "bold")
        page.hang(head, page.text(", ".join(ids)))
    page.gap()
    for status, word in UNFINISHED.items():
        checks = [check for check in audit.checks if check.status is status]
        _write_reasons(page, Text.assemble((f"? {word}  ", "bold yellow")), checks, word != "cut short")
    for caveat in caveats(audit):
        page.hang(Text.assemble(("? caveat  ", "yellow")), page.text(str(caveat)))
    page.gap()
    if page.view.verbose:
        _write_every_check(page, audit)
    else:
        _write_coverage(page, audit, density)
    _write_review(page, audit)


def _write_review(page: Page, audit: AuditResult) -> None:
    if not (covered := review(audit, page.view)):
        return
    page.gap()
    page.paragraph(page.text(covered.caveat, "bold"))
    for label, value in covered.rows:
        page.hang(page.text(f"{label:<14}", "bold"), page.text(value))
    if covered.fields:
        counts = [page.text(f"{field} {count}") for field, count in covered.fields]
        page.pack(page.text("tokens forged ", "bold"), counts, f" {page.glyph('·')} ")
    page.gap()
    page.paragraph(page.text("SHA-256", "bold"))
    for name, digest in audit.files.items():
        page.line(page.text(f"{digest}  {name}", "dim"))


def _write_findings(page: Page, findings: list[tuple[str, Finding]], density: _Density) -> None:
    brief, has_room = [], density < _Density.WARNINGS_IN_A_SENTENCE
    for id, finding in findings:
        label, counts = summary.label(id, finding), finding.ignored is None
        if page.view.verbose or summary.fails(finding, page.view.fail_on):
            page.gap()
            write_full(page, label, finding)
        elif counts and finding.severity is Severity.WARNING and (has_room or _is_changed_prompt(finding)):
            page.gap()
            write_compact(page, label, finding)
        else:
            brief.append((label, finding))
    page.gap()
    noted, usual = [], []
    for label, finding in brief:
        is_note = finding.severity is Severity.NOTE and finding.ignored is None
        if is_note and (words := _usual(page, finding)):
            usual.append(words)
        elif is_note and density >= _Density.NOTES_NAMED:
            noted.append(label)
        elif density is _Density.ROOMY:
            write_brief(page, label, finding)
        elif density is _Density.ERRORS_ALONE:
            write_brief(page, label, replace(finding, message=summary.first_sentence(finding.message)))
        else:
            write_gist(page, label, finding)
    if noted:
        head = page.text(f"{page.glyph('·')} {counted(len(noted), 'note')}  ", "bold cyan")
        page.hang(head, page.text(", ".join(dict.fromkeys(noted))))
    if usual:
        page.hang(page.text(f"{page.glyph('·')} ", "bold cyan"), page.text(f"As in most models, {listed(usual)}."))


def _usual(page: Page, finding: Finding) -> str:
    kind = check.kind(finding.kind) if (check := page.view.checks.get(finding.check)) else None
    return kind.usual if kind else ""


def _is_changed_prompt(finding: Finding) -> bool:
    """No sentence says how a prompt differs from the base's, so its witness is always shown."""
    return bool((witness := finding.witness) and witness.messages and "base" in labels(witness))


def _write_reasons(page: Page, head: Text, checks: Iterable[CheckResult], even_without: bool) -> None:
    by_reason = defaultdict(list)
    for check in checks:
        if check.reason or even_without:
            by_reason[check.reason].append(check.id)
    for reason, ids in by_reason.items():
        why = page.text(f": {reason}" if reason else "")
        if len(ids) <= _MOST_BEFORE_A_REASON:
            page.hang(head, page.text(", ".join(ids), "bold") + why)
        else:
            page.hang(head, page.text(counted(len(ids), "check"), "bold") + why)
            page.hang(Text(" " * head.cell_len), page.text(", ".join(ids), "dim"))


def _write_coverage(page: Page, audit: AuditResult, density: _Density) -> None:
    groups = [
        ("pass", page.glyph("✓"), summary.passed(audit), "bold green", 2 if density < _Density.NOTES_NAMED else 1),
        ("warning", "!", "warned", "bold yellow", 1),
        ("skip", "-", "skipped", "dim", 1),
    ]
    for outcome, mark, word, style, lines in groups:
        ids = summary.checks_that(audit, outcome)
        if outcome == "skip" and len(ids) == len(audit.checks):
            _write_reasons(page, Text.assemble(("- skipped  ", style)), audit.checks, True)
        elif ids and not (outcome == "skip" and summary.is_template(audit)):
            head = Text.assemble((f"{mark} {len(ids)} {word}  ", style))
            page.hang(head, _listed(page, ids, page.room(head.cell_len), lines=lines))
    # Not under the tick: a check that failed or warned has a headline too.
    if headlines := [page.text(line, "dim") for line in map(summary.headline, audit.checks) if line]:
        page.pack(Text(), sorted(headlines, key=len), f" {page.glyph('·')} ")


def _listed(page: Page, ids: list[str], room: int, *, lines: int) -> Text:
    """As many ids as fit, and a count of the rest."""
    for shown in range(len(ids), 0, -1):
        text = page.text(", ".join(ids[:shown]) + (f" and {len(ids) - shown} more" if shown < len(ids) else ""))
        if len(text.wrap(page.console, room)) <= lines:
            break
    return text


def _write_every_check(page: Page, audit: AuditResult) -> None:
    checks = summary.worth_listing(audit)
    width, dot = max((len(check.id) for check in checks), default=0), f" {page.glyph('·')} "
    for check in checks:
        outcome = summary.outcome(check)
        style = {"pass": "green", "fail": "red", "skip": "dim"}.get(outcome, "yellow")
        if check.status is Status.SKIP:
            details = [check.reason or ""]
        else:
            # Like its headline, the measures of an unfinished check may count what it never saw.
            measures = {key: value for key, value in check.measures.items() if check.ran and key not in _DRAWN}
            details = [f"{check.seconds:.2f} s", *_facts(measures)]
        head = page.text(f"{outcome:<9}", style) + page.text(f"{check.id:<{width}}  ")
        page.pack(head, [page.text(each, "dim") for each in details], dot)
    for reason, count in summary.unlisted(audit).items():
        page.hang(page.text(f"{'skip':<9}", "dim"), page.text(f"{counted(count, 'check')}: {reason}", "dim"))
    page.gap()
    facts = _facts({key: value for key, value in audit.environment.items() if value})
    page.pack(Text("environment  "), [page.text(fact, "dim") for fact in facts], dot)
    if audit.files:
        page.hang(Text("files        "), page.text(", ".join(audit.files), "dim"))


def _facts(values: Mapping[str, object]) -> list[str]:
    return [f"{key} {summary.measure(value)}" for key, value in values.items()]
