"""What a name refers to in a repository's modules, found from their syntax trees."""

import ast
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

Function = ast.FunctionDef | ast.AsyncFunctionDef
Assignment = ast.Assign | ast.AnnAssign | ast.AugAssign
_MOST_ANCESTORS = _MOST_HOPS = 32


@dataclass(frozen=True)
class Scope:
    """A module, a class in it, or a function in either."""

    file: str
    owner: ast.ClassDef | None = None
    function: Function | None = None


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of one scope in source order, with those in its branches, loops and `try` blocks."""
    pending: list[ast.AST] = [*reversed(body)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, ast.expr | ast.ClassDef | Function):
            pending += reversed([*ast.iter_child_nodes(node)])


def targets(statement: Assignment) -> list[ast.expr]:
    return statement.targets if isinstance(statement, ast.Assign) else [statement.target]


def dotted(node: ast.expr) -> str | None:
    """ "x" or "self.x", for an expression of that shape."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=holder), attr=name):
            return f"{holder}.{name}"
    return None


def parameters(function: Function) -> dict[str, ast.expr | None]:
    """Each named parameter with its default."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    return {name.arg: default for name, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True)}


def imported_path(file: str, level: int, module: str) -> str:
    """The path, less ".py", that `from .module import ...` in `file` names."""
    return posixpath.normpath(posixpath.join(file, *[".."] * level, *module.split(".")))


class Modules:
    def __init__(self, trees: Mapping[str, ast.Module]) -> None:
        self.trees = trees
        # Each file is walked once, however many names hostile code has looked up in it.
        self._imported, self._classes = cache(self._read_imports), cache(self._read_classes)
        self.find_class = cache(self._find_class)

    def body(self, scope: Scope) -> list[ast.stmt]:
        return (scope.function or scope.owner or self.trees[scope.file]).body

    def origin(self, file: str, name: str) -> tuple[str, str] | None:
        """The file from which `file` imports `name`, and what it is called there."""
        return self._imported(file).get(name)

    def _read_imports(self, file: str) -> dict[str, tuple[str, str]]:
        found: dict[str, tuple[str, str]] = {}
        for statement in statements(self.trees[file].body):
            if isinstance(statement, ast.ImportFrom) and statement.level and statement.module:
                source = imported_path(file, statement.level, statement.module) + ".py"
                for alias in statement.names if source in self.trees else ():
                    found.setdefault(alias.asname or alias.name, (source, alias.name))
        return found

    def _read_classes(self, file: str) -> dict[str, ast.ClassDef]:
        classes = [node for node in statements(self.trees[file].body) if isinstance(node, ast.ClassDef)]
        return {node.name: node for node in reversed(classes)}

    def _find_class(self, file: str, name: str) -> Scope | None:
        for _ in range(_MOST_HOPS):  # Imports may run in a circle.
            if file not in self.trees:
                break
            if node := self._classes(file).get(name):
                return Scope(file, node)
            file, name = self.origin(file, name) or ("", "")
        return None

    def lineage(self, start: Scope) -> list[Scope]:
        """A class, then those of its ancestors that the repository defines."""
        found = [Scope(start.file, start.owner)]
        for scope in found:
            for base in scope.owner.bases[:_MOST_ANCESTORS] if scope.owner else ():
                parent = self.find_class(scope.file, base.id) if isinstance(base, ast.Name) else None
                if parent and parent not in found and len(found) < _MOST_ANCESTORS:
                    found.append(parent)
        return found

    def functions(self, scope: Scope) -> list[Scope]:
        return [Scope(scope.file, scope.owner, node) for node in self.body(scope) if isinstance(node, Function)]
