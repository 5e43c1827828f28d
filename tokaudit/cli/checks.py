"""`tokaudit checks`."""

from enum import StrEnum
from typing import Annotated

import typer

from tokaudit.cli.streams import emit, stdout_view

Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin", help="Also load the checks in this Python file. Repeatable.", metavar="FILE", show_default=False
    ),
]


class ListFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def checks(
    plugin: Plugins = None,
    format: Annotated[
        ListFormat,
        typer.Option(
            "--format", help="text (default), or json with each check's kinds.", metavar="FORMAT", show_default=False
        ),
    ] = ListFormat.TEXT,
) -> None:
    """List the installed checks."""
    from tokaudit.catalog.registry import available_checks
    from tokaudit.report.formats.catalogue import render_json, render_list

    found = list(available_checks(plugin or ()).values())
    emit(render_json(found) if format is ListFormat.JSON else render_list(found, stdout_view()))
