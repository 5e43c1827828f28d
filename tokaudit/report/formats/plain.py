"""A finding as unwrapped lines of inert text, for the formats that carry text inside their own syntax."""

from tokaudit.core.finding import Finding
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import visible
from tokaudit.report.formats.witness import legend_rows, witness_rows

_ROOM = 100
_VERBOSE_ROOM = 1000


def proof(finding: Finding, view: View) -> list[str]:
    """The witness, a row a line."""
    if finding.witness is None:
        return []
    page = Page(view)
    rows = witness_rows(page, finding.witness, _VERBOSE_ROOM if view.verbose else _ROOM, subjects=finding.subjects)
    labelled = [(page.text(label).plain, value.plain) for label, value in (*rows, *legend_rows(page, rows))]
    width = max((len(label) for label, _ in labelled), default=0)
    return [f"{label:<{width}}  {value}" for label, value in labelled]


def described(finding: Finding, view: View) -> list[str]:
    """The message, the witness and the fix."""
    lines = [visible(finding.message, view.encoding), *proof(finding, view)]
    if finding.fix:
        lines.append(visible(f"Fix: {finding.fix}", view.encoding))
    if finding.inherited and finding.ignored is None:
        lines.append("Inherited: the base model has it too.")
    if finding.ignored is not None:
        lines.append(visible(f"Ignored {finding.severity}: {finding.ignored}", view.encoding))
    return lines


def snippet(finding: Finding, view: View) -> list[str]:
    return [visible(line, view.encoding) for line in finding.reproduce.strip("\n").split("\n")]
