"""Turns a report into text for a reader. A format is a module with `render(report, view) -> str`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from tokaudit.errors import UsageError
from tokaudit.render.view import View
from tokaudit.report.model import Report


@dataclass(frozen=True)
class Format:
    module: str
    """Imported on first use, so that no format slows another's start."""
    extension: str | None


FORMATS = {
    "text": Format("tokaudit.render.text", ".txt"),
    "json": Format("tokaudit.render.json", ".json"),
    "sarif": Format("tokaudit.render.sarif", ".sarif"),
    "junit": Format("tokaudit.render.junit", ".xml"),
    "markdown": Format("tokaudit.render.markdown", ".md"),
    "html": Format("tokaudit.render.html", ".html"),
    "github": Format("tokaudit.render.github", None),
}


def render(report: Report, format: str = "text", view: View | None = None) -> str:
    if format not in FORMATS:
        raise UsageError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    renderer: Callable[[Report, View], str] = import_module(FORMATS[format].module).render
    return renderer(report, view or View())
