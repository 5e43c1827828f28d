"""Renders a chat template while noting which of its lines writes what, and what `{% generation %}` marks."""

import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from .transformers_internals import observed_templates

MOST_WRITES = 5_000


def traced(render: Callable[[], str]) -> dict[str, Any]:
    """`render` has to go through transformers' Jinja for there to be more than its text."""
    record: dict[str, Any] = {"text": "", "writes": [], "mask": [], "failed_at": None}
    try:
        with _recording(record):
            record["text"] = render()
    except Exception as error:
        # Jinja rewrites a traceback to the template's own lines.
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == "<template>"]
        if not lines or isinstance(error, TimeoutError):
            raise
        record["failed_at"] = lines[-1]
    return record


def _recording(record: dict[str, Any]) -> AbstractContextManager[None]:
    def observe(plain: Any, source: str, values: dict[str, Any]) -> None:
        template, writes = _noting(plain, source)
        writes.clear()
        try:
            template.render(**values)
        finally:
            record["writes"] += writes

    return observed_templates(observe, record["mask"])


@lru_cache(maxsize=4)
def _noting(plain: Any, source: str) -> tuple[Any, list[list[Any]]]:
    """A copy of the template, and the list to which it adds each line that writes, with its text."""
    import jinja2

    writes: list[list[Any]] = []

    @jinja2.pass_context  # Or constants would be finalized while compiling.
    def finalize(_: Any, value: Any) -> Any:
        frame = sys._getframe(1)
        if (template := frame.f_globals.get("__jinja_template__")) and str(value) and len(writes) < MOST_WRITES:
            writes.append([template.get_corresponding_lineno(frame.f_lineno), str(value)])
        return value

    return plain.environment.overlay(finalize=finalize).from_string(_all_expressions(plain, source)), writes


def _all_expressions(template: Any, source: str) -> Any:
    """The syntax tree with plain text as constants, since Jinja finalizes only expressions."""
    from jinja2 import nodes

    tree = template.environment.parse(source)
    for output in tree.find_all(nodes.Output):
        output.nodes = [
            nodes.Const(each.data, lineno=each.lineno) if isinstance(each, nodes.TemplateData) else each
            for each in output.nodes
        ]
    return tree
