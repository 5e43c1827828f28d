"""What a template's expressions can hold, read from its syntax tree. Nothing is evaluated by Jinja.

The order of assignments is ignored: a name can hold whatever is assigned to it anywhere.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import islice, product
from typing import Any

from jinja2 import nodes

MOST_VALUES, LONGEST, HUGE = 200, 2000, 10**18
_TEXT_KEYS = {"content", "text", "reasoning_content", "thinking"}
_FRAME_KEYS = {"role", "type", "from", "id", "tool_call_id", "channel", "recipient", "length", "count", "keys"}
_STRINGIFY = {"string", "tojson", "join", "pprint", "format", "lower", "upper", "trim"}
_PURE: dict[str, Callable[..., Any]] = {
    **{name: getattr(str, name) for name in ("lower", "upper", "title", "capitalize", "strip", "split", "swapcase")},
    "trim": str.strip,
    "replace": lambda text, old, new: text.replace(old, new),
    "reverse": lambda value: value[::-1],
    "join": lambda items, glue="": glue.join(map(str, items)),
    "first": lambda items: items[0],
    "last": lambda items: items[-1],
    "list": tuple,
    "string": str,
    "safe": str,
    "int": int,
    "default": lambda value, *_: value,
    "format": lambda text, *values: _percent(text, values),
}


class Origin(IntEnum):
    TEMPLATE = 0
    MESSAGE = 1
    """A message, a part of one, or a list of them."""
    TEXT = 2
    """What somebody wrote in a message."""


class Flow:
    def __init__(self, tree: nodes.Template) -> None:
        self._bound: dict[str, list[tuple[nodes.Node, bool]]] = defaultdict(list)
        self._values: dict[int, list[Any]] = {}
        self._origins: dict[str, Origin] = {"messages": Origin.MESSAGE}
        self.macros = {macro.name: macro for macro in tree.find_all(nodes.Macro)}
        for name, source, each in self._bindings(tree):
            self._bound[name].append((source, each))
        for _ in range(30):
            before = dict(self._origins)
            for name, sources in self._bound.items():
                found = (self._item_origin(node) if each else self.origin(node) for node, each in sources)
                self._origins[name] = max(self._origins.get(name, Origin.TEMPLATE), *found)
            if before == self._origins:
                break

    def values(self, node: nodes.Node) -> list[Any]:
        """The constants that an expression can come to, with lists as tuples."""
        if id(node) not in self._values:
            self._values[id(node)] = []  # A name may be defined by itself.
            small = (each for each in islice(self._fold(node), MOST_VALUES) if _size(each) <= LONGEST)
            self._values[id(node)] = list(dict.fromkeys(small))
        return self._values[id(node)]

    def strings(self, node: nodes.Node) -> list[str]:
        """Those constants that are text, and the text in those that are lists."""
        return list(dict.fromkeys(each for each in self._flat(node) if isinstance(each, str)))

    def number(self, node: nodes.Node) -> int:
        """The largest whole number that an expression is known to come to, or 0."""
        return max((abs(value) for value in self.values(node) if isinstance(value, int)), default=0)

    def origin(self, node: nodes.Node) -> Origin:
        if (name := name_of(node)) in self._origins or isinstance(node, nodes.Name):
            return self._origins.get(name, Origin.TEMPLATE)
        if isinstance(node, nodes.Compare | nodes.Test | nodes.Not):
            return Origin.TEMPLATE
        children = node.iter_child_nodes(exclude=("test",))
        if not (origin := max(map(self.origin, children), default=Origin.TEMPLATE)):
            return origin
        keys = set(self._keys(node))
        if keys & _TEXT_KEYS or (isinstance(node, nodes.Filter) and node.name in _STRINGIFY):
            return Origin.TEXT
        return Origin.TEMPLATE if keys & _FRAME_KEYS else origin

    def _keys(self, node: nodes.Node) -> list[str]:
        match node:
            case nodes.Getattr():
                return [node.attr]
            case nodes.Getitem():
                return self.strings(node.arg)
            case nodes.Call(node=nodes.Getattr(attr="get"), args=[key, *_]):
                return self.strings(key)
            case nodes.Filter(name="attr" | "map"):
                return [key for each in arguments(node) for key in self.strings(each)]
            case nodes.Filter(name="length" | "count"):
                return ["length"]
        return []

    def _item_origin(self, node: nodes.Node) -> Origin:
        """A loop over content goes through its parts, unless the text was split first."""
        origin = self.origin(node)
        return origin if isinstance(node, nodes.Call | nodes.Filter) else min(origin, Origin.MESSAGE)

    def _bindings(self, tree: nodes.Template) -> Iterator[tuple[str, nodes.Node, bool]]:
        for node in tree.find_all(nodes.Node):
            match node:
                case nodes.Assign(target=nodes.Name(name=name), node=nodes.Call(node=nodes.Name(name="namespace"))):
                    yield from ((f"{name}.{each.key}", each.value, False) for each in node.find_all(nodes.Keyword))
                case nodes.Assign(target=nodes.Tuple(items=targets), node=nodes.Tuple(items=items)):
                    yield from ((name_of(one), other, False) for one, other in zip(targets, items, strict=False))
                case nodes.Assign():
                    yield from ((name, node.node, isinstance(node.target, nodes.Tuple)) for name in _names(node.target))
                case nodes.AssignBlock():
                    yield from ((name_of(node.target), each, False) for each in node.body)
                case nodes.For():
                    yield from ((name, node.iter, True) for name in _names(node.target))
                case nodes.With():
                    yield from ((name_of(a), b, False) for a, b in zip(node.targets, node.values, strict=False))
                case nodes.Macro():
                    yield from ((a.name, b, False) for a, b in zip(node.args[::-1], node.defaults[::-1], strict=False))
                case nodes.Call(node=nodes.Name(name=name)) if name in self.macros:
                    yield from ((a.name, b, False) for a, b in zip(self.macros[name].args, node.args, strict=False))
                    yield from ((each.key, each.value, False) for each in node.kwargs)

    def _fold(self, node: nodes.Node) -> Iterator[Any]:
        if (name := name_of(node)) and name in self._bound:
            for source, each in self._bound[name]:
                yield from self.strings(source) if each else self.values(source)
        match node:
            case nodes.Const():
                yield node.value
            case nodes.TemplateData():
                yield node.data
            case nodes.List() | nodes.Tuple():
                yield tuple(value for item in node.items for value in self._flat(item))
            case nodes.Dict():
                yield tuple(value for pair in node.items for value in self._flat(pair.key))
            case nodes.CondExpr():
                yield from (value for each in node.iter_child_nodes(exclude=("test",)) for value in self.values(each))
            case nodes.Concat() | nodes.Output():
                yield from self._apply(lambda *parts: "".join(map(str, parts)), *node.nodes)
            case nodes.Neg():
                yield from self._apply(lambda value: -value, node.node)
            case nodes.BinExpr():
                yield from self._apply(lambda a, b: _binary(node.operator, a, b), node.left, node.right)
            case nodes.Getitem(arg=nodes.Slice() as cut):
                ends = [next(iter(self.values(end)), None) if end else None for end in (cut.start, cut.stop, cut.step)]
                yield from self._apply(lambda value: value[slice(*ends)], node.node)
            case nodes.Getitem():
                yield from self._apply(lambda value, index: value[index], node.node, node.arg)
            case nodes.Filter(node=nodes.Node() as subject) if node.name in _PURE:
                yield from self._apply(_PURE[node.name], subject, *node.args)
            case nodes.Call(node=nodes.Getattr(attr="join", node=glue), args=[items]):
                yield from self._apply(_PURE["join"], items, glue)
            case nodes.Call(node=nodes.Getattr(attr="items" | "keys", node=subject)):
                yield from self.values(subject)
            case nodes.Call(node=nodes.Getattr(attr=method, node=subject)) if method in _PURE and method != "format":
                yield from self._apply(_PURE[method], subject, *node.args)

    def _flat(self, node: nodes.Node) -> list[Any]:
        return [each for value in self.values(node) for each in (value if isinstance(value, tuple) else [value])]

    def _apply(self, function: Callable[..., Any], *operands: nodes.Node) -> Iterator[Any]:
        for given in islice(product(*map(self.values, operands)), MOST_VALUES):
            with suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                result = function(*given)
                yield tuple(result) if isinstance(result, list) else result


def name_of(node: nodes.Node) -> str:
    """A variable's name, with `ns.field` for a namespace's; empty for any other expression."""
    match node:
        case nodes.Name():
            return node.name
        case nodes.NSRef(name=name, attr=field) | nodes.Getattr(node=nodes.Name(name=name), attr=field):
            return f"{name}.{field}"
    return ""


def arguments(node: nodes.Call | nodes.Filter | nodes.Test) -> list[nodes.Expr]:
    return [*node.args, *(each.value for each in node.kwargs)]


def _names(target: nodes.Node) -> list[str]:
    return [name_of(target)] if name_of(target) else [each.name for each in target.find_all(nodes.Name)]


def _size(value: Any) -> int:
    if isinstance(value, tuple):
        return len(value) + sum(map(_size, value))
    return len(value) if isinstance(value, str) else 0


def _binary(operator: str, left: Any, right: Any) -> Any:
    """Numbers stop at HUGE and repeats are left out, so that no template makes the audit itself do the work."""
    if isinstance(left, int) and isinstance(right, int):
        left, right = max(-HUGE, min(left, HUGE)), max(-HUGE, min(right, HUGE))
        power = left ** max(0, min(right, 64))
        return min({"+": left + right, "-": left - right, "*": left * right, "**": power}[operator], HUGE)
    if operator == "*" and all(not isinstance(each, int) or each <= 8 for each in (left, right)):
        return left * right
    if operator == "%":
        return _percent(left, right)
    if operator == "+":
        return left + right
    raise ValueError(operator)


def _percent(text: str, values: Any) -> str:
    if re.search(r"%[^%scd]", text):  # A width can ask for any amount of memory.
        raise ValueError(text)
    return str(text % values)
