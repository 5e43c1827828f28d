"""`tokaudit explain`."""

from typing import Annotated

import typer

from tokaudit.cli.checks import Plugins
from tokaudit.cli.streams import emit, stdout_view


def explain(
    id: Annotated[str, typer.Argument(metavar="ID", help="A check's id, from `tokaudit checks`.")],
    plugin: Plugins = None,
) -> None:
    """Say what a check looks for, why it matters and what to do."""
    from tokaudit.auditing.registry import find_check
    from tokaudit.render.catalogue import render_explanation

    emit(render_explanation(find_check(id, plugin or ()), stdout_view()))
