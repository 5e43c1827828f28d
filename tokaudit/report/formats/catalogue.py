"""The installed checks: the list of them, and the page of one check or one kind on a terminal."""

from collections.abc import Sequence

from rich.text import Text

from tokaudit.catalog.kinds import Kind
from tokaudit.catalog.registry import Check
from tokaudit.report.formats.json import dumps
from tokaudit.report.formats.manual import escaped, failures_line
from tokaudit.report.formats.page import INDENT, STYLES, Page
from tokaudit.report.formats.view import View


def render_list(checks: Sequence[Check], view: View) -> str:
    page = Page(view)
    width = max((len(check.id) for check in checks), default=0)
    for group in dict.fromkeys(check.group for check in checks):
        page.line(page.text(group.capitalize(), "bold"))
        for check in checks:
            if check.group == group:
                head = page.text(f"  {check.id:<{width}} ", "cyan") + ("* " if check.static else "  ")
                page.hang(head, page.text(check.summary))
        page.gap()
    page.paragraph(Text("* runs with --static too. `tokaudit explain CHECK` lists what a check reports.", "dim"))
    return str(page)


def render_json(checks: Sequence[Check]) -> str:
    def kinds(check: Check) -> list[dict[str, str]]:
        return [{"name": kind.name, "severity": kind.severity, "summary": kind.summary} for kind in check.all_kinds]

    return dumps([{"id": check.id, "summary": check.summary, "kinds": kinds(check)} for check in checks])


def render_explanation(check: Check, view: View) -> str:
    page = Page(view)
    facts = f"{check.group} check" + (", runs with --static too" if check.static else "")
    page.pack(Text(), [page.text(check.id, "bold cyan"), page.text(facts, "dim")], "  ")
    page.gap()
    _write_markdown(page, check.doc)
    for kind in check.kinds:
        page.gap()
        _write_kind(page, check, kind)
    page.gap()
    _write_markdown(page, failures_line(check))
    return str(page)


def render_kind(check: Check, kind: Kind, view: View) -> str:
    page = Page(view)
    _write_kind(page, check, kind)
    page.gap()
    page.hang(Text("checked  ", "dim"), page.text(check.summary))
    page.hang(Text("more     ", "dim"), page.text(f"tokaudit explain {check.id}"))
    return str(page)


def _write_kind(page: Page, check: Check, kind: Kind) -> None:
    name = page.text(f"{check.id}/{kind.name}", "bold")
    page.pack(Text(), [name, page.text(kind.severity, STYLES[kind.severity])], "  ")
    for text in filter(None, [escaped(kind.summary), kind.detail]):
        _write_markdown(page, text, Text(" " * INDENT))
    if kind.remedy:
        _write_markdown(page, escaped(kind.remedy), Text.assemble(" " * INDENT, ("fix  ", "green")))


def _write_markdown(page: Page, markdown: str, head: Text | None = None) -> None:
    from rich.markdown import Markdown

    head = head or Text()
    options = page.console.options.update_width(page.room(head.cell_len))
    options.encoding = page.view.encoding
    lines = []
    for segments in page.console.render_lines(
        Markdown(markdown, code_theme="ansi_dark", hyperlinks=False), options, pad=False
    ):
        line = Text()
        for text, style, _ in segments:
            line += page.text(text.replace("•", page.glyph("•")), str(style.without_color) if style else "")
        line.rstrip()
        lines.append(line)
    page.hang(head, Text("\n").join(lines))
