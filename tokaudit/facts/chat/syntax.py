"""A chat template's syntax tree. Nothing is compiled here, since compiling evaluates constant expressions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from tokaudit.core.errors import Blocked
from tokaudit.core.finding import Location
from tokaudit.source.files.declared import Template

if TYPE_CHECKING:
    from jinja2 import Environment, nodes

LONGEST = 500_000
_MEDIA = re.compile(r"image|video|audio")


@dataclass(frozen=True)
class Broken:
    reason: str
    line: int


def parse(template: Template, any_names: bool = False) -> "nodes.Template | Broken":
    """`any_names` allows filters and tests that Jinja lacks, which another engine may have."""
    from jinja2 import TemplateSyntaxError

    if len(template.source) > LONGEST:
        raise Blocked(f"{named(template)} has over {LONGEST:,} characters, too many to parse safely. Shorten it.")
    try:
        tree = _tree(template.source)
        return tree if any_names else next(_unknown_names(tree), tree)
    except TemplateSyntaxError as problem:
        return Broken(" ".join(str(problem.message).split())[:300].rstrip("."), problem.lineno)
    except (RecursionError, ValueError):
        return Broken("an expression is too deep or too long for Jinja", 1)


def literals(node: "nodes.Node") -> Iterator[str]:
    """The text that a template can write, less what it writes for media, which a processor may replace."""
    from jinja2 import nodes

    if isinstance(node, nodes.Output):
        yield from (each.data for each in node.find_all(nodes.TemplateData))
        yield from (each.value for each in node.find_all(nodes.Const) if isinstance(each.value, str))
        return
    for_media = isinstance(node, nodes.If) and _MEDIA.search(repr(node.test))
    for child in node.iter_child_nodes(exclude=("body",) if for_media else ()):
        yield from literals(child)


def strings(tree: "nodes.Node") -> Iterator[str]:
    """Every piece of text in a template, whatever it is used for."""
    from jinja2 import nodes

    yield from (each.data for each in tree.find_all(nodes.TemplateData))
    yield from (each.value for each in tree.find_all(nodes.Const) if isinstance(each.value, str))


def named(template: Template) -> str:
    which = "chat template" if template.name == "default" else f"chat template {template.name!r}"
    return f"The {which} in {template.location.file}"


def place(template: Template, line: int) -> Location:
    """Where a line of the template is. In a JSON file they all share one."""
    return template.location if template.location.keys else Location(template.location.file, line)


def quoted_line(template: Template, number: int) -> tuple[int, str] | None:
    """A line of the template, as a witness holds it."""
    lines = template.source.split("\n")
    return (number, lines[number - 1].strip()[:200]) if 0 < number <= len(lines) else None


def line_with(template: Template, text: str) -> tuple[int, str] | None:
    before, found, _ = template.source.partition(text)
    return quoted_line(template, before.count("\n") + 1) if found else None


def reading(template: Template) -> str:
    """Python that reads this template from its file. It needs `import json`."""
    if template.location.file.endswith(".gguf"):  # No standard module reads one.
        return repr(template.source)
    file, keys = f"(folder / {template.location.file!r})", template.location.keys
    if not keys:
        return f"{file}.read_text('utf-8')"
    return f"json.loads({file}.read_bytes())" + "".join(f"[{key!r}]" for key in keys)


@lru_cache(maxsize=8)
def _tree(source: str) -> "nodes.Template":
    return _environment().parse(source)


def _unknown_names(node: "nodes.Node") -> Iterator[Broken]:
    """Filters and tests that Jinja lacks. Under a condition it minds them only when they are reached."""
    from jinja2 import nodes

    if isinstance(node, nodes.If | nodes.CondExpr):
        return
    if isinstance(node, nodes.Filter) and node.name not in _environment().filters:
        yield Broken(f"there is no filter named {node.name!r}", node.lineno)
    if isinstance(node, nodes.Test) and node.name not in _environment().tests:
        yield Broken(f"there is no test named {node.name!r}", node.lineno)
    for child in node.iter_child_nodes():
        yield from _unknown_names(child)


@cache
def _environment() -> "Environment":
    """The grammar that transformers accepts."""
    from jinja2 import Environment, ext, nodes, parser

    class Generation(ext.Extension):
        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: parser.Parser) -> nodes.Node:
            line = next(parser.stream).lineno
            return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)

    return Environment(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols])
