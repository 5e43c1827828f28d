"""A finding on a terminal: in full, compact, or in brief."""

from rich.text import Text

from tokaudit.render.page import INDENT, STYLES, Page
from tokaudit.render.witness import labels, witness_rows
from tokaudit.report.finding import Finding, Severity
from tokaudit.report.model import Verdict

_COLORS = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.INCOMPLETE: "yellow", Verdict.UNAVAILABLE: "yellow"}
_MARKS = {Severity.ERROR: "✗", Severity.WARNING: "!", Severity.NOTE: "·"}
_VERBOSE_LINES = 12
"""Even a verbose witness has a limit: one can be a million spaces. The JSON report holds it whole."""


def badge(verdict: Verdict) -> Text:
    return Text.assemble((verdict.upper(), f"bold {_COLORS[verdict]}"), "  ")


def write_full(page: Page, title: str, finding: Finding) -> None:
    _write_message(page, title, finding, None)
    label_width = _write_witness(page, finding, _VERBOSE_LINES if page.view.verbose else 1)
    unnamed = [subject for subject in finding.subjects if subject not in finding.message]
    if page.view.verbose and unnamed:
        _row(page, "about", Text(" ").join(map(page.piece, finding.subjects)), label_width)
    if finding.location:
        _row(page, "where", page.text(finding.location), label_width)
    if finding.fix:
        _row(page, "fix", page.text(finding.fix), label_width)
    if page.view.verbose and finding.reproduce:
        page.line(Text(" " * INDENT) + Text("reproduce with Python:", "dim"))
        page.gap()
        # Neither indented nor wrapped, so that it can be pasted.
        for line in finding.reproduce.strip("\n").split("\n"):
            page.line(page.text(line))


def write_compact(page: Page, title: str, finding: Finding) -> None:
    _write_message(page, title, finding, max(3, 400 // page.width))
    label_width = _write_witness(page, finding, 1, compact=True)
    where = page.text(f" ({finding.location})" if finding.location else "", "dim")
    if finding.fix or where:
        _row(page, "fix" if finding.fix else "where", page.text(finding.fix) + where, label_width)


def write_brief(page: Page, title: str, finding: Finding, lines: int) -> None:
    _write_message(page, title, finding, lines)


def _write_message(page: Page, title: str, finding: Finding, lines: int | None) -> None:
    if finding.ignored is None:
        mark, style = page.glyph(_MARKS[finding.severity]), f"bold {STYLES[finding.severity]}"
        message = page.text(finding.message)
    else:
        mark, style = "~", "dim"
        message = page.text(f"ignored {finding.severity} ({finding.ignored}): {finding.message}", "dim")
    page.run_in(page.text(f"{mark} ", style), page.text(title, style), message, lines=lines)


def _write_witness(page: Page, finding: Finding, lines: int, *, compact: bool = False) -> int:
    """Returns the width of the labels, for the rows that follow."""
    witness = finding.witness
    label_width = max(page.text(label).cell_len for label in ["where", *(labels(witness) if witness else [])])
    if witness:
        room = max(page.room(INDENT + label_width + 2) * lines, 60)
        for label, value in witness_rows(page, witness, room, compact=compact):
            _row(page, label, value, label_width)
    return label_width


def _row(page: Page, label: str, value: Text, label_width: int) -> None:
    head = Text(" " * INDENT) + page.text(label, "green" if label == "fix" else "dim")
    head.pad_right(INDENT + label_width + 2 - head.cell_len)
    page.hang(head, value)
