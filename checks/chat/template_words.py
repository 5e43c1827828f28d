"""The names and strings in a template's code, by the use that it makes of them. Comments and prose are left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from tokaudit import Template

from .syntax import Broken, parse

if TYPE_CHECKING:
    from jinja2 import nodes

_CUTTING = ("split", "rsplit", "partition", "rpartition", "find", "rfind", "index", "rindex")
_LONGEST = 60


@dataclass
class Words:
    """Each list is in the order of the source."""

    is_known: bool = False
    """False for framing in Python, where all the lists are empty."""
    constants: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    """What it looks up in an object."""
    compared: list[str] = field(default_factory=list)
    """The strings that it compares with something."""
    cuts: list[str] = field(default_factory=list)
    """The strings at which it cuts a text."""
    variables: list[str] = field(default_factory=list)
    """Those that it reads."""
    inputs: list[str] = field(default_factory=list)
    """The variables that a caller may set: it never sets them, or asks whether they are defined."""
    values: dict[str, list[str]] = field(default_factory=dict)
    """Variable -> the strings that it is compared with."""


@lru_cache(maxsize=8)
def words_of(template: Template | None) -> Words:
    from jinja2 import nodes

    if template is None or isinstance(tree := parse(template), Broken):
        return Words()
    found: dict[str, dict[str, None]] = {each: {} for each in ("constant", "key", "cut", "compared", "read", "asked")}
    assigned: dict[str, list[str]] = {}
    values: dict[str, list[str]] = {}
    set_here: set[str] = set()

    def note(use: str, *texts: str) -> None:
        found[use].update(dict.fromkeys(texts))

    def strings(node: nodes.Node) -> list[str]:
        if isinstance(node, nodes.Name):
            return assigned.get(node.name, [])
        items = node.items if isinstance(node, nodes.List | nodes.Tuple) else [node]
        texts = (each.value for each in items if isinstance(each, nodes.Const))
        return [text for text in texts if isinstance(text, str) and 0 < len(text) <= _LONGEST]

    for node in _walk(tree):
        match node:
            case nodes.Const():
                note("constant", *strings(node))
            case nodes.Name(name=name, ctx="load"):
                note("read", name)
            case nodes.Name(name=name) | nodes.Macro(name=name):
                set_here.add(name)
            case nodes.Assign(target=nodes.Name(name=name), node=value):
                assigned[name] = strings(value)
            case nodes.Getattr(attr=key):
                note("key", key)
            case nodes.Getitem(arg=key_node) | nodes.Call(node=nodes.Getattr(attr="get"), args=[key_node, *_]):
                note("key", *strings(key_node))
            case nodes.Call(node=nodes.Getattr(attr=method), args=[first, *_]) if method in _CUTTING:
                note("cut", *strings(first))
            case nodes.Test(name="defined" | "undefined", node=nodes.Name(name=name)):
                note("asked", name)
            case nodes.Filter(name="default" | "d", node=nodes.Name(name=name)):
                note("asked", name)
            case nodes.Filter(name="selectattr" | "rejectattr", args=arguments) | nodes.Test(args=arguments):
                note("compared", *(text for each in arguments for text in strings(each)))
            case nodes.Compare(expr=left, ops=[operand, *_]):
                note("compared", *strings(left), *strings(operand.expr))
                if isinstance(left, nodes.Name):
                    values.setdefault(left.name, []).extend(strings(operand.expr))
    return Words(
        is_known=True,
        constants=list(found["constant"]),
        keys=list(found["key"]),
        compared=list(found["compared"]),
        cuts=list(found["cut"]),
        variables=list(found["read"]),
        inputs=[name for name in found["read"] if name not in set_here or name in found["asked"]],
        values={name: list(dict.fromkeys(texts)) for name, texts in values.items()},
    )


def _walk(tree: "nodes.Node") -> Iterator["nodes.Node"]:
    """Without recursion, since a long chain of operators is a deep tree."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(node.iter_child_nodes()))
