"""One self-contained page: no script, no request, and a policy that forbids both."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tokaudit.core.version import VERSION
from tokaudit.core.wording import counted
from tokaudit.report.formats import conversation, costs, summary
from tokaudit.report.formats.fleet import fleet
from tokaudit.report.formats.gaps import caveats
from tokaudit.report.formats.grid import grids
from tokaudit.report.formats.html.chips import chips, piece
from tokaudit.report.formats.html.example import example
from tokaudit.report.formats.html.excerpts import clipped, excerpt
from tokaudit.report.formats.html.id_map import id_map, table_rows
from tokaudit.report.formats.html.minting import minting
from tokaudit.report.formats.paths import explained
from tokaudit.report.formats.review import review
from tokaudit.report.formats.runtimes import runtime_table
from tokaudit.report.formats.supports import features
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import command_marks, visible
from tokaudit.report.model import Report

_MOST_IN_FULL = 10
"""Past this many audits, several targets get their summary alone."""


def render(report: Report, view: View) -> str:
    style = files(__name__).joinpath("page.css").read_text(encoding="ascii")
    page = _templates().get_template("page.jinja")
    several = fleet(report)
    text = page.render(
        fleet=several,
        in_full=not several or view.verbose or len(report.audits) <= _MOST_IN_FULL,
        report=report,
        view=view,
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
    )
    # The page may be printed to a CI log, or in any locale. A character reference looks the same in a browser.
    characters = list(text)
    for offset in command_marks(text):
        characters[offset] = f"&#{ord(characters[offset])};"
    return "".join(characters).encode("ascii", "xmlcharrefreplace").decode()


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        finalize=_inert,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(summary=summary, version=VERSION, table_rows=table_rows, review=review, counted=counted)
    templates.globals.update(chips=chips, excerpt=excerpt, id_map=id_map, minting=minting, grids=grids, caveats=caveats)
    templates.globals.update(conversation=conversation, features=features, runtime_table=runtime_table, example=example)
    templates.globals.update(costs=costs, explained=explained)
    templates.filters.update(piece=piece, clipped=clipped, number=summary.measure, spans=_spans)
    templates.filters.update(outcome=summary.outcome)
    return templates


def _inert(value: object) -> str:
    """Every value that a template prints passes through here, and is then escaped as HTML."""
    return value if isinstance(value, Markup) else visible(str(value))


def _spans(text: str, tokens: Iterable[str]) -> list[str]:
    """Prose and code in turn. Where a backtick may be a token's, all of them stay as they are."""
    parts = text.split("`")
    paired = len(parts) % 2 and all(parts[1::2])
    return parts if paired and not any("`" in token for token in tokens) else [text]
