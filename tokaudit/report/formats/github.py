"""For a GitHub Actions log: the text report, then an annotation for each gap, finding and notice."""

from tokaudit.core.finding import Severity
from tokaudit.report.formats import summary, text
from tokaudit.report.formats.gaps import gaps
from tokaudit.report.formats.places import Place, Places
from tokaudit.report.formats.plain import described
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import defused, visible
from tokaudit.report.model import Report

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(report: Report, view: View) -> str:
    # GitHub shows only the first annotations of each level, so what is easiest to miss comes first.
    first = [_annotation("warning", "tokaudit", None, [notice], view) for notice in report.notices]
    found = []
    for audit in report.audits:
        places = Places(audit)
        about = f" in {summary.name(audit)}" if len(report.audits) > 1 else ""
        for gap in gaps(audit):
            first.append(_annotation("error", f"tokaudit {gap.what}{about}", places.of(None), [str(gap)], view))
        for check, finding in summary.ranked(audit):
            if finding.ignored is None:
                command = "error" if summary.fails(finding, view.fail_on) else _COMMANDS[finding.severity]
                title, place = f"tokaudit {summary.label(check, finding)}{about}", places.of(finding.location)
                found.append(_annotation(command, title, place, described(finding, view), view))
    return "".join([text.render(report, view), *first, *found])


def _annotation(command: str, title: str, place: Place | None, lines: list[str], view: View) -> str:
    def inert(line: str) -> str:
        return defused(visible(line, view.encoding))

    properties = {**({"file": place.path, "line": str(place.line)} if place else {}), "title": title}
    listed = ",".join(f"{key}={inert(value).translate(_IN_PROPERTY)}" for key, value in properties.items())
    message = "\n".join(map(inert, lines)).translate(_IN_MESSAGE)
    return f"::{command} {listed}::{message}\n"
