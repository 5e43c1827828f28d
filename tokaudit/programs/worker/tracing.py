"""Renders a chat template while noting which of its lines writes what, and what `{% generation %}` marks."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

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


@contextlib.contextmanager
def _recording(record: dict[str, Any]) -> Iterator[None]:
    import jinja2
    from transformers.utils import chat_template_utils as real

    compile_template = real._compile_jinja_template

    @jinja2.pass_context  # Or constants would be finalized while compiling.
    def finalize(_: Any, value: Any) -> Any:
        note(sys._getframe(1), str(value))
        return value

    def note(frame: FrameType | None, text: str) -> None:
        template = frame.f_globals.get("__jinja_template__") if frame else None
        if frame and template and text and len(record["writes"]) < MOST_WRITES:
            record["writes"].append([template.get_corresponding_lineno(frame.f_lineno), text])

    class Recorded:
        def __init__(self, source: str) -> None:
            plain = compile_template(source)
            self.environment = plain.environment
            self.template = plain.environment.overlay(finalize=finalize).from_string(_all_expressions(plain, source))
            self.plain = plain

        def render(self, **values: Any) -> str:
            self.template.render(**values)
            blocks: list[str] = []
            with self.environment.activate_tracker(blocks, record["mask"]):
                for block in self.plain.generate(**values):
                    blocks.append(block)
            return "".join(blocks)

    real._compile_jinja_template = Recorded
    try:
        yield
    finally:
        real._compile_jinja_template = compile_template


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
