"""A finding on a terminal: in full, compact, or in brief."""

from dataclasses import replace

from rich.text import Text

from tokaudit.core.finding import Finding, Severity
from tokaudit.report.formats.page import INDENT, STYLES, Page
from tokaudit.report.formats.summary import FIXABLE, first_sentence
from tokaudit.report.formats.witness import labels, legend_rows, witness_rows
from tokaudit.report.model import Verdict

_COLORS = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.INCOMPLETE: "yellow", Verdict.UNAVAILABLE: "yellow"}
_MARKS = {Severity.ERROR: "✗", Severity.WARNING: "!", Severity.NOTE: "·"}
_VERBOSE_LINES = 12
"""Even a verbose witness has a limit: one can be a million spaces. The JSON report holds it whole."""
_MOST_LINES = 12
"""For a message that fails nothing. Only one that quotes a very long text reaches it."""
_MOST_SUBJECTS = 20


def badge(verdict: Verdict) -> Text:
    return Text.assemble((verdict.upper(), f"bold {_COLORS[verdict]}"), "  ")


def write_full(page: Page, title: str, finding: Finding) -> None:
    _write_message(page, title, finding, None)
    label_width = _write_witness(page, finding, _VERBOSE_LINES if page.view.verbose else 1)
    unnamed = [subject for subject in finding.subjects if subject not in finding.message]
    if page.view.verbose and unnamed:
        about = Text(" ").join(map(page.piece, finding.subjects[:_MOST_SUBJECTS]))
        if rest := len(finding.subjects[_MOST_SUBJECTS:]):
            about += Text(f" and {rest:,} more, which the JSON report lists", "dim")
        _row(page, "about", about, label_width)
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
    _write_message(page, title, finding, _MOST_LINES)
    _write_fix(page, finding, _write_witness(page, finding, 1, compact=True))


def write_gist(page: Page, title: str, finding: Finding) -> None:
    """The first sentence, and for what calls for action its fix."""
    write_brief(page, title, replace(finding, message=first_sentence(finding.message)))
    if finding.severity is not Severity.NOTE and finding.ignored is None:
        _write_fix(page, finding, len("fix" if finding.fix else "where"))


def write_brief(page: Page, title: str, finding: Finding) -> None:
    _write_message(page, title, finding, _MOST_LINES)


def _write_fix(page: Page, finding: Finding, label_width: int) -> None:
    place = str(finding.location or "")
    if finding.fix:
        where = page.text("" if place in finding.fix else f" ({place})", "dim")
        _row(page, "fix", page.text(finding.fix) + where, label_width)
    elif place:
        _row(page, "where", page.text(place), label_width)


def _write_message(page: Page, title: str, finding: Finding, lines: int | None) -> None:
    if finding.ignored is None:
        mark, style = page.glyph(_MARKS[finding.severity]), f"bold {STYLES[finding.severity]}"
        message = page.text(f"{FIXABLE} " * finding.is_fixable, "green") + page.text(finding.message)
    else:
        mark, style = "~", "dim"
        message = page.text(f"ignored {finding.severity} ({finding.ignored}): {finding.message}", "dim")
    # Wrapped as one text, so that a long title narrows only the first line.
    page.hang(page.text(f"{mark} ", style), Text.assemble(page.text(title, style), "  ", message), lines=lines)


def _write_witness(page: Page, finding: Finding, lines: int, *, compact: bool = False) -> int:
    """Returns the width of the labels, for the rows that follow."""
    witness = finding.witness
    label_width = max(page.text(label).cell_len for label in ["where", *(labels(witness) if witness else [])])
    if witness:
        room = max(page.room(INDENT + label_width + 2) * lines, 60)
        rows = witness_rows(page, witness, room, compact=compact, subjects=finding.subjects)
        for label, value in (*rows, *legend_rows(page, rows)):
            _row(page, label, value, label_width)
    return label_width


def _row(page: Page, label: str, value: Text, label_width: int) -> None:
    head = Text(" " * INDENT) + page.text(label, "green" if label == "fix" else "dim")
    head.pad_right(INDENT + label_width + 2 - head.cell_len)
    page.hang(head, value)
