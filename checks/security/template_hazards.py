"""Where a template reaches for Python's internals, or asks for work without bound."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import nodes

from .template_flow import Flow, Origin, arguments, name_of

MOST_ROUNDS, MOST_CHARACTERS, MOST_DOUBLINGS = 1_000_000, 1_000_000, 20
_INTERNAL = re.compile(r"__\w+__|_[A-Z]\w*__\w+|mro|(?:gi|cr|ag|tb)_(?:frame|code)|f_(?:globals|locals|builtins|back)")
_FIELD = re.compile(r"\{[^{}]{0,200}\}")
_BY_NAME = {"attr", "map", "selectattr", "rejectattr", "groupby", "sort", "sum", "unique", "join", "min", "max"}
_PADDING = {"center", "ljust", "rjust", "zfill", "indent", "expandtabs", "batch", "slice", "lipsum", "tojson"}
_WIDTH = re.compile(r"(?:%|\{\w{0,20}:.?[<>^]?)[-+.]?\d{7}")


class Hazard(NamedTuple):
    what: str
    line: int


def internals(tree: nodes.Template, flow: Flow) -> Iterator[Hazard]:
    for node in tree.find_all(nodes.Node):
        names: list[str] = []
        match node:
            case nodes.Getattr(attr="format" | "format_map"):
                names = [field for text in flow.strings(node.node) for field in _FIELD.findall(text)]
            case nodes.Getattr():
                names = [node.attr]
            case nodes.Getitem():
                names = flow.strings(node.arg)
            case nodes.Filter() if node.name in _BY_NAME:
                names = [name for each in arguments(node) for name in flow.strings(each)]
                if node.name == "attr" and Origin.TEXT in map(flow.origin, arguments(node)):
                    yield Hazard("an attribute that a message names", node.lineno)
            case nodes.Include() | nodes.Import() | nodes.FromImport() | nodes.Extends():
                yield Hazard(f"the file {next(iter(flow.strings(node.template)), 'of a variable')!r}", node.lineno)
        words = (word for name in names for word in re.findall(r"\w+", name))
        yield from (Hazard(word, node.lineno) for word in words if _INTERNAL.fullmatch(word))


def unbounded_work(node: nodes.Node, flow: Flow, rounds: int = 1) -> Iterator[Hazard]:
    """`rounds` is how often the loops around the node are known to run it."""
    match node:
        case nodes.For():
            rounds *= _rounds(node.iter, flow)
            if rounds > MOST_ROUNDS:
                yield Hazard(f"loops of over {MOST_ROUNDS:,} rounds", node.lineno)
                return
        case nodes.Mul():
            sides = (node.left, node.right), (node.right, node.left)
            if any(_length(text, flow) * flow.number(count) * rounds > MOST_CHARACTERS for text, count in sides):
                yield Hazard(f"a repeat of over {MOST_CHARACTERS:,} items", node.lineno)
        case nodes.Pow() if flow.number(node.right) > MOST_ROUNDS:
            yield Hazard("a power with a vast exponent", node.lineno)
        case nodes.Filter(name=name) | nodes.Call(node=nodes.Getattr(attr=name) | nodes.Name(name=name)):
            if name in _PADDING and any(flow.number(each) > MOST_CHARACTERS for each in arguments(node)):
                yield Hazard(f"{name} with a size of over {MOST_CHARACTERS:,}", node.lineno)
        case nodes.Assign(target=nodes.NSRef()) if rounds > MOST_DOUBLINGS:
            if _copies(node.node, name_of(node.target), flow) > 1:
                yield Hazard(f"{name_of(node.target)}, which doubles in each round of a loop", node.lineno)
        case nodes.Macro() if _always_calls(node, node.name):
            yield Hazard(f"the macro {node.name}, which always calls itself", node.lineno)
    match node:
        case nodes.Mod(left=text) | nodes.Filter(name="format", node=text) | nodes.Getattr(attr="format", node=text):
            if text and any(map(_WIDTH.search, flow.strings(text))):
                yield Hazard(f"a format with a width of over {MOST_CHARACTERS:,}", node.lineno)
    for child in node.iter_child_nodes():
        yield from unbounded_work(child, flow, rounds)


def _rounds(source: nodes.Node, flow: Flow) -> int:
    if isinstance(source, nodes.Filter) and source.node:
        return _rounds(source.node, flow)
    if isinstance(source, nodes.Call) and name_of(source.node) == "range":
        return max([1, *map(flow.number, source.args[:2])])
    return max(_length(source, flow), 1)


def _length(node: nodes.Node, flow: Flow) -> int:
    if isinstance(node, nodes.Mul):
        left, right = _length(node.left, flow), _length(node.right, flow)
        return max(left * flow.number(node.right), right * flow.number(node.left))
    known = (len(value) for value in flow.values(node) if isinstance(value, str | tuple))
    return max(known, default=int(flow.origin(node) is Origin.TEXT))


def _copies(node: nodes.Node, name: str, flow: Flow) -> int:
    """How many times an expression holds a variable's whole value."""
    if isinstance(node, nodes.Add | nodes.Concat):
        return sum(_copies(child, name, flow) for child in node.iter_child_nodes())
    if isinstance(node, nodes.Mul):
        return _copies(node.left, name, flow) * flow.number(node.right)
    return int(name_of(node) == name)


def _always_calls(node: nodes.Node, macro: str) -> bool:
    if isinstance(node, nodes.If | nodes.CondExpr | nodes.For | nodes.And | nodes.Or):
        return False
    called = isinstance(node, nodes.Call) and name_of(node.node) == macro
    return called or any(_always_calls(child, macro) for child in node.iter_child_nodes())
