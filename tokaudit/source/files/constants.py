"""The value of a constant expression, worked out from its syntax tree with bounded time and memory."""

import ast
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple, TypeAlias

from tokaudit.core.finding import Location
from tokaudit.source.files.scopes import Modules, Scope, dotted, parameters, statements, targets

_BUDGET = 2_000_000
_STEP = 40
"""What a node costs, where a character or an item costs 1."""


class Text(NamedTuple):
    value: str
    location: Location


Value: TypeAlias = Text | int | list["Value"]


class _Unknown(Exception):
    """Only running the code would tell."""


class _Change(NamedTuple):
    last_line: int
    operand: ast.expr | None
    """None for a change that is not followed, such as `x *= 2` or `x.pop()`."""
    adds: bool
    certain: bool
    """Whether it is outside every branch and loop."""


def _changes(body: list[ast.stmt]) -> dict[str | None, list[_Change]]:
    """What the statements of one scope do to each name, in order."""
    found: dict[str | None, list[_Change]] = {}
    outermost = set(body)
    for statement in statements(body):
        holders: list[ast.expr]
        operand: ast.expr | None
        match statement:
            case ast.AugAssign(target, operator, value):
                holders, operand, adds = [target], value if isinstance(operator, ast.Add) else None, True
            case ast.Assign() | ast.AnnAssign() if statement.value:
                holders, operand, adds = targets(statement), statement.value, False
            case ast.Expr(ast.Call(ast.Attribute(holder, "extend"), [more])):
                holders, operand, adds = [holder], more, True
            case ast.Expr(ast.Call(ast.Attribute(holder, "append"), [item])):
                holders, operand, adds = [holder], ast.copy_location(ast.List([item]), statement), True
            case ast.Expr(ast.Call(ast.Attribute(holder))):
                holders, operand, adds = [holder], None, True
            case _:
                continue
        for name in set(map(dotted, holders)):
            found.setdefault(name, []).append(_Change(statement.end_lineno or 0, operand, adds, statement in outermost))
    return found


class Constants:
    """Evaluates on behalf of one class, so that `self.x` finds that class's override."""

    def __init__(self, modules: Modules, subject: Scope | None = None) -> None:
        self._modules = modules
        self._subject = subject
        self._left = _BUDGET
        # What takes time in proportion to the source is done once, or else paid for out of the budget.
        self._changes = cache(lambda scope: _changes(modules.body(scope)))
        self._parameters, self._methods = cache(parameters), cache(modules.functions)

    def value(self, node: ast.expr, scope: Scope) -> Value | None:
        try:
            return self._evaluate(node, scope, {})
        except (_Unknown, RecursionError):
            return None

    def _spend(self, cost: int) -> None:
        self._left -= cost
        if self._left < 0:
            raise _Unknown

    def _evaluate(self, node: ast.expr, scope: Scope, loop: Mapping[str, Value]) -> Value:
        self._spend(_STEP)
        here = Location(scope.file, node.lineno)

        def of(part: ast.expr) -> Value:
            return self._evaluate(part, scope, loop)

        match node:
            case ast.Constant(value=str(text)):
                return Text(text, here)
            case ast.Constant(value=int(number)) if number.bit_length() < 32:
                return number
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items) | ast.Dict(values=items):
                # A dict stands for its values, which is how transformers reads extra_special_tokens.
                parts = [self._items(of(item.value)) if isinstance(item, ast.Starred) else [of(item)] for item in items]
                return [value for part in parts for value in part]
            case ast.BinOp(op=ast.Add()):
                return self._add(of(node.left), of(node.right))
            case ast.JoinedStr(values=items):
                return self._join("", [of(item) for item in items], here)
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return Text(str(value), here) if isinstance(value := of(node.value), int) else value
            case ast.ListComp(generators=[ast.comprehension(target=ast.Name(id=name), iter=source, ifs=[])]):
                return [self._evaluate(node.elt, scope, {**loop, name: item}) for item in self._items(of(source))]
            case ast.Name(id=name):
                return loop[name] if name in loop else self._name(name, scope, node.lineno)
            case ast.Attribute(value=ast.Name(id=holder), attr=name):
                return self._attribute(holder, name, scope)
            case ast.Call():
                return self._call(node, of, here)
        raise _Unknown

    def _call(self, node: ast.Call, of: Callable[[ast.expr], Value], here: Location) -> Value:
        """The few calls whose result is known. `of` evaluates an argument."""
        match node:
            case ast.Call(func=ast.Attribute(value=separator, attr="join"), args=[items_node]):
                if isinstance(glue := of(separator), Text):
                    return self._join(glue.value, self._items(of(items_node)), here)
            case ast.Call(func=ast.Name(id="AddedToken") | ast.Attribute(attr="AddedToken")):
                self._spend(len(node.args) + len(node.keywords))
                for content in [*node.args, *(word.value for word in node.keywords if word.arg == "content")]:
                    return of(content)
            case (
                ast.Call(func=ast.Name(id="list" | "tuple"), args=[source])
                | ast.Call(func=ast.Attribute(value=source, attr="copy" | "values"), args=[])
            ):
                return self._items(of(source))
            case ast.Call(func=ast.Name(id="range"), args=[_] | [_, _]):
                bounds = [of(argument) for argument in node.args]
                if isinstance(start := [0, *bounds][-2], int) and isinstance(stop := bounds[-1], int):
                    self._spend(max(stop - start, 0))
                    return [*range(start, stop)]
        raise _Unknown

    def _items(self, value: Value) -> list[Value]:
        if not isinstance(value, list):
            raise _Unknown
        self._spend(len(value))
        return value

    def _join(self, glue: str, parts: list[Value], location: Location) -> Text:
        texts = [part.value for part in parts if isinstance(part, Text)]
        if len(texts) < len(parts):
            raise _Unknown
        self._spend(sum(map(len, texts)) + len(glue) * len(texts))
        return Text(glue.join(texts), location)

    def _add(self, left: Value, right: Value) -> Value:
        if isinstance(left, Text):
            return self._join("", [left, right], left.location)
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return self._items(left) + self._items(right)

    def _assigned(self, name: str, scope: Scope, before: int | None = None) -> Value | None:
        """What the scope's own statements leave in `name`, or None if they don't touch it."""
        changes = self._changes(scope).get(name, [])
        self._spend(_STEP + len(changes))
        changes = [change for change in changes if before is None or change.last_line < before]
        # A wrong guess between two branches would become a false finding.
        if not all(change.certain for change in changes[1:]):
            raise _Unknown
        start = max((index for index, change in enumerate(changes) if not change.adds), default=0)
        value: Value | None = None
        for _, node, adds, _ in changes[start:]:
            if node is None:
                raise _Unknown
            operand = self._evaluate(node, scope, {})
            if adds and value is None:
                raise _Unknown
            value = self._add(value, operand) if adds and value is not None else operand
        return value

    def _name(self, name: str, scope: Scope, line: int | None) -> Value:
        if (value := self._assigned(name, scope, line)) is not None:
            return value
        if scope.function and name in (defaults := self._parameters(scope.function)):
            if default := defaults[name]:
                return self._evaluate(default, Scope(scope.file, scope.owner), {})
        elif scope.function or scope.owner:
            return self._name(name, Scope(scope.file), None)
        elif origin := self._modules.origin(scope.file, name):
            return self._name(origin[1], Scope(origin[0]), None)
        raise _Unknown

    def _attribute(self, holder: str, name: str, scope: Scope) -> Value:
        if holder in ("self", "cls") and scope.owner:
            lineage = self._modules.lineage(self._subject or scope)
        elif named := self._modules.find_class(scope.file, holder):
            lineage = self._modules.lineage(named)
        else:
            raise _Unknown
        self._spend(sum(_STEP * len(each.owner.bases) + len(each.owner.body) for each in lineage if each.owner))
        methods = [method for owner in lineage for method in self._methods(owner)] if holder == "self" else []
        for place in [*methods, *lineage]:
            if (value := self._assigned(f"self.{name}" if place.function else name, place)) is not None:
                return value
        raise _Unknown
