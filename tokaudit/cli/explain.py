"""`tokaudit explain`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from tokaudit.cli.checks import Plugins
from tokaudit.cli.streams import complain, emit, stdout_view
from tokaudit.core.errors import UsageError

if TYPE_CHECKING:
    from tokaudit.catalog.registry import Check


def explain(
    id: Annotated[
        str, typer.Argument(metavar="CHECK[/KIND]", help="A check's id, or a kind as a report shows it: load/empty.")
    ],
    plugin: Plugins = None,
) -> None:
    """Say what a check looks for or what a kind of finding is, why it matters and what to do."""
    from tokaudit.catalog.registry import available_checks, find_check, find_kind
    from tokaudit.report.formats.catalogue import render_explanation, render_kind

    _refuse_bare_kind(id, available_checks(plugin or ()))
    check_id, _, kind = id.partition("/")
    check = find_check(check_id, plugin or ())
    if kind and (check.kinds or check.kind(kind)):
        emit(render_kind(check, find_kind(check, kind), stdout_view()))
        return
    if kind:
        complain(f"{check.id} does not declare its kinds, so this describes the whole check.")
    emit(render_explanation(check, stdout_view()))


def _refuse_bare_kind(name: str, checks: Mapping[str, "Check"]) -> None:
    owners = [f"{check.id}/{name}" for check in checks.values() if check.kind(name)]
    if owners and name not in checks:
        raise UsageError(f"{name} is a kind. Name it with its check, as in {' or '.join(owners[:3])}.")
