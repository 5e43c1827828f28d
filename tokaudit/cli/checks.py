"""`tokaudit checks`."""

from typing import Annotated

import typer

from tokaudit.cli.streams import emit, stdout_view

Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin", help="Also load the checks in this Python file. Repeatable.", metavar="FILE", show_default=False
    ),
]


def checks(plugin: Plugins = None) -> None:
    """List the installed checks."""
    from tokaudit.auditing.registry import available_checks
    from tokaudit.render.catalogue import render_list

    emit(render_list(list(available_checks(plugin or ()).values()), stdout_view()))
