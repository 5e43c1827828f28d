"""The expressions that a constructor falls back on when it is given no list of special tokens."""

import ast
from collections.abc import Iterator

from tokaudit.source.files.scopes import Assignment, Function, dotted, parameters, statements, targets

_KEYWORDS = ("additional_special_tokens", "extra_special_tokens")


def parameter_defaults(function: Function) -> list[ast.expr]:
    return [default for name, default in parameters(function).items() if name in _KEYWORDS and default]


def fallbacks(function: Function) -> Iterator[ast.expr]:
    """Those in the function's body."""
    argument = _Argument(function)
    for node in ast.walk(function):
        match node:
            case ast.If() if (absent := argument.absent_when(node.test)) is not None:
                for statement in node.body if absent else node.orelse:
                    if not isinstance(statement, Assignment) or not statement.value:
                        continue
                    if any(map(argument.is_in, targets(statement))) or argument.is_passed_as(statement):
                        yield statement.value
            case ast.IfExp() if (absent := argument.absent_when(node.test)) is not None:
                yield node.body if absent else node.orelse
            case ast.BoolOp(op=ast.Or(), values=[first, *_, last]) if argument.is_in(first):
                yield last
            case ast.Call(args=[_, default]) if argument.is_in(node):
                yield default


class _Argument:
    """The list of special tokens, under each name that one function has for it."""

    def __init__(self, function: Function) -> None:
        self._names = {*_KEYWORDS, *(f"self.{name}" for name in _KEYWORDS)}
        for statement in statements(function.body):
            if isinstance(statement, Assignment) and statement.value and self.is_in(statement.value):
                self._names.update(filter(None, map(dotted, targets(statement))))
        keywords = (node for node in ast.walk(function) if isinstance(node, ast.keyword))
        self._passed = {dotted(keyword.value) for keyword in keywords if keyword.arg in _KEYWORDS} - {None}

    def is_in(self, node: ast.expr) -> bool:
        match node:
            case (
                ast.Call(func=ast.Attribute(attr="pop" | "get" | "setdefault"), args=[ast.Constant(value=key), *_])
                | ast.Subscript(slice=ast.Constant(value=key))
            ):
                return key in _KEYWORDS
        return dotted(node) in self._names

    def is_passed_as(self, statement: Assignment) -> bool:
        return any(dotted(target) in self._passed for target in targets(statement))

    def absent_when(self, test: ast.expr) -> bool | None:
        """What `test` comes to when the list is not passed; None if it is about something else."""
        negated = False
        while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test, negated = test.operand, not negated
        match test:
            case ast.Compare(left, [ast.Is() | ast.Eq()], [ast.Constant(value=None)]) if self.is_in(left):
                return not negated
            case ast.Compare(left, [ast.IsNot() | ast.NotEq()], [ast.Constant(value=None)]) if self.is_in(left):
                return negated
            case ast.Compare(ast.Constant(value=key), [ast.In() | ast.NotIn() as operator]) if key in _KEYWORDS:
                return isinstance(operator, ast.NotIn) != negated
            case ast.BoolOp(op=operator_kind, values=values):
                outcomes = {self.absent_when(value) for value in values}
                decisive = isinstance(operator_kind, ast.Or)
                if decisive in outcomes:
                    return decisive != negated
                return None if None in outcomes else decisive == negated
        return negated if self.is_in(test) else None
