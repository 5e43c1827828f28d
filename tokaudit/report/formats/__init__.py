"""Turns a report into text for a reader. A format is a module with `render(report, view) -> str`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from tokaudit.core.errors import UsageError
from tokaudit.report.formats.view import View
from tokaudit.report.model import Report


@dataclass(frozen=True)
class Format:
    module: str
    """Imported on first use, so that no format slows another's start."""
    extension: str | None


FORMATS = {
    "text": Format("tokaudit.report.formats.text", ".txt"),
    "json": Format("tokaudit.report.formats.json", ".json"),
    "sarif": Format("tokaudit.report.formats.sarif", ".sarif"),
    "junit": Format("tokaudit.report.formats.junit", ".xml"),
    "markdown": Format("tokaudit.report.formats.markdown", ".md"),
    "html": Format("tokaudit.report.formats.html", ".html"),
    "github": Format("tokaudit.report.formats.github", None),
}


def render(report: Report, format: str = "text", view: View | None = None) -> str:
    if format not in FORMATS:
        raise UsageError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    renderer: Callable[[Report, View], str] = import_module(FORMATS[format].module).render
    return renderer(report, view or View())
