"""The names and strings in a template's code, by the use that it makes of them. Comments and prose are left out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from tokaudit.facts.chat.syntax import Broken, parse
from tokaudit.source.files.declared import Template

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
    tests: list[str] = field(default_factory=list)
    """Such as `string` in `is string`."""
    printed: list[str] = field(default_factory=list)
    """The keys and variables that it writes."""
    variables: list[str] = field(default_factory=list)
    """Those that it reads."""
    inputs: list[str] = field(default_factory=list)
    """The variables that a caller may set: it never sets them, or asks whether they are defined."""
    values: dict[str, list[str]] = field(default_factory=dict)
    """Variable -> the strings that it is compared with."""


@lru_cache(maxsize=8)
def words_of(template: Template | None) -> Words:
    """Raises Blocked where the template is too long to parse safely."""
    if template is None or isinstance(tree := parse(template, any_names=True), Broken):
        return Words()
    reader = _Reader()
    for node in _walk(tree):
        reader.note_variables(node)
        reader.note_strings(node)
        reader.note_uses(node)
    variables = _distinct(name for name in reader.read if name not in reader.called)
    return Words(
        is_known=True,
        constants=_distinct(reader.constants),
        keys=_distinct(reader.keys),
        compared=_distinct(reader.compared),
        cuts=_distinct(reader.cuts),
        tests=_distinct(reader.tests),
        printed=_distinct(reader.printed),
        variables=variables,
        inputs=[name for name in variables if name not in reader.bound or name in reader.asked],
        values={name: _distinct(texts) for name, texts in reader.values.items()},
    )


class _Reader:
    """Is shown the nodes of a tree in the order of the source."""

    def __init__(self) -> None:
        self.constants: list[str] = []
        self.keys: list[str] = []
        self.compared: list[str] = []
        self.cuts: list[str] = []
        self.tests: list[str] = []
        self.printed: list[str] = []
        self.values: dict[str, list[str]] = {}
        self.read: list[str] = []
        self.bound: set[str] = set()
        self.asked: set[str] = set()
        self.called: set[str] = set()
        self._assigned: dict[str, list[str]] = {}

    def note_variables(self, node: "nodes.Node") -> None:
        from jinja2 import nodes

        match node:
            case nodes.Name(name=name, ctx="load"):
                self.read.append(name)
            case nodes.Name(name=name) | nodes.Macro(name=name):
                self.bound.add(name)
            case nodes.Assign(target=nodes.Name(name=name), node=value):
                self._assigned[name] = self._strings(value)
            case nodes.Call(node=nodes.Name(name=name)):
                self.called.add(name)
            case nodes.Test(name="defined" | "undefined", node=nodes.Name(name=name)):
                self.asked.add(name)
            case nodes.Filter(name="default" | "d", node=nodes.Name(name=name)):
                self.asked.add(name)

    def note_strings(self, node: "nodes.Node") -> None:
        from jinja2 import nodes

        match node:
            case nodes.Const():
                self.constants += self._strings(node)
            case nodes.Getattr(attr=key):
                self.keys.append(key)
            case nodes.Getitem(arg=key_node) | nodes.Call(node=nodes.Getattr(attr="get"), args=[key_node, *_]):
                self.keys += self._strings(key_node)
            case nodes.Call(node=nodes.Getattr(attr=method), args=[first, *_]) if method in _CUTTING:
                self.cuts += self._strings(first)
            case nodes.Filter(name="selectattr" | "rejectattr", args=arguments) | nodes.Test(args=arguments):
                self.compared += (text for each in arguments for text in self._strings(each))
            case nodes.Compare(expr=left, ops=[operand, *_]):
                self.compared += [*self._strings(left), *self._strings(operand.expr)]
                self._note_values(left, operand.expr)
                self._note_values(operand.expr, left)

    def note_uses(self, node: "nodes.Node") -> None:
        from jinja2 import nodes

        if isinstance(node, nodes.Test):
            self.tests.append(node.name)
        waiting = list(node.nodes) if isinstance(node, nodes.Output) else []
        while waiting:
            match waiting.pop():
                case nodes.Name(name=name) | nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=str(name))):
                    self.printed.append(name)
                case nodes.Filter(name="trim", node=nodes.Expr() as inner):
                    waiting.append(inner)
                case nodes.Add(left=left, right=right):
                    waiting += [left, right]

    def _note_values(self, subject: "nodes.Node | None", other: "nodes.Node") -> None:
        from jinja2 import nodes

        while isinstance(subject, nodes.Filter):
            subject = subject.node
        if isinstance(subject, nodes.Name):
            self.values.setdefault(subject.name, []).extend(self._strings(other))

    def _strings(self, node: "nodes.Node") -> list[str]:
        from jinja2 import nodes

        if isinstance(node, nodes.Name):
            return self._assigned.get(node.name, [])
        items = node.items if isinstance(node, nodes.List | nodes.Tuple) else [node]
        texts = (each.value for each in items if isinstance(each, nodes.Const))
        return [text for text in texts if isinstance(text, str) and 0 < len(text) <= _LONGEST]


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _walk(tree: "nodes.Node") -> Iterator["nodes.Node"]:
    """Without recursion, since a long chain of operators is a deep tree."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(node.iter_child_nodes()))
