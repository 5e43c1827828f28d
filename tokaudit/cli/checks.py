"""`tokaudit checks`."""

from tokaudit.cli.streams import emit, stdout_view


def checks() -> None:
    """List the installed checks."""
    from tokaudit.auditing.registry import installed_checks
    from tokaudit.render.catalogue import render_list

    emit(render_list(list(installed_checks().values()), stdout_view()))
