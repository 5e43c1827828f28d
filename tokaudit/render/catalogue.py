"""The installed checks on a terminal: the list of them, and one check's page."""

from collections.abc import Sequence

from rich.text import Text

from tokaudit.render.page import Page
from tokaudit.render.view import Described, View


def render_list(checks: Sequence[Described], view: View) -> str:
    page = Page(view)
    width = max((len(check.id) for check in checks), default=0)
    for group in dict.fromkeys(check.group for check in checks):
        page.line(page.text(group.capitalize(), "bold"))
        for check in checks:
            if check.group == group:
                head = page.text(f"  {check.id:<{width}} ", "cyan") + ("* " if check.static else "  ")
                page.hang(head, page.text(check.summary))
        page.gap()
    page.paragraph(Text("* runs with --static too. `tokaudit explain ID` describes a check.", "dim"))
    return str(page)


def render_explanation(check: Described, view: View) -> str:
    from rich.markdown import Markdown

    page = Page(view)
    facts = f"{check.group} check" + (", runs with --static too" if check.static else "")
    page.pack(Text(), [page.text(check.id, "bold cyan"), page.text(facts, "dim")], "  ")
    page.gap()
    markdown = Markdown(check.doc, code_theme="ansi_dark", hyperlinks=False)
    options = page.console.options.copy()
    options.encoding = view.encoding
    for segments in page.console.render_lines(markdown, options, pad=False):
        line = Text()
        for text, style, _ in segments:
            line += page.text(text.replace("•", page.glyph("•")), str(style.without_color) if style else "")
        page.line(line)
    return str(page)
