"""What the expressions of a Python file stand for, through imports, aliases and strings built from pieces.

Scopes and order are ignored: a name stands for all that the file ever binds to it.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

IMPORTERS = {"builtins.__import__", "importlib.import_module", "importlib.__import__"}
_BUILTINS = {"eval", "exec", "compile", "open", "getattr", "vars", "globals", "chr", "__import__"}
_REEXPORTED = {"os", "sys", "subprocess", "socket", "builtins", "importlib", "pickle", "ctypes", "shutil"}
"""Other modules import these, so `shutil.os.system` is `os.system`."""
# The file is hostile, so each search through it has a limit.
_DEPTH, _ROUNDS, _MEANINGS, _LONGEST, _VISITS = 12, 5, 16, 4096, 200


class Names:
    def __init__(self, tree: ast.Module) -> None:
        self.nodes = list(ast.walk(tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.aliases: dict[str, set[str]] = defaultdict(set)
        self.values: dict[str, list[ast.expr]] = defaultdict(list)
        self.stars: set[str] = set()
        self._defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        self._texts: dict[ast.AST, str | None] = {}
        for node in self.nodes:
            self._bind(node)

    def meanings(self, node: ast.AST, depth: int = _DEPTH) -> set[str]:
        """The dotted names, such as `os.system`, that an expression may be."""
        if not depth:
            return set()
        found = set(self.aliases.get(_variable(node) or "", ()))
        match node:
            case ast.Name(id="__builtins__"):
                found.add("builtins")
            case ast.Name(id=name) if not found and name not in self._defined:
                found |= {f"builtins.{name}"} if name in _BUILTINS else {f"{star}.{name}" for star in self.stars}
            case ast.Attribute(value=owner, attr=attribute):
                found |= {_member(each, attribute) for each in self.meanings(owner, depth - 1)}
            case ast.Subscript(value=owner, slice=index) if key := self.text(index):
                for each in self.meanings(owner, depth - 1):
                    found.add(key if each == "sys.modules" else _member(each.removesuffix(".__dict__"), key))
            case ast.NamedExpr(value=value):
                found |= self.meanings(value, depth - 1)
            case ast.Call(func=function, args=[first, *rest]):
                called = self.meanings(function, depth - 1)
                if called & (IMPORTERS | {"sys.modules.get"}) and (module := self.text(first)):
                    found |= {module, module.partition(".")[0]} if "builtins.__import__" in called else {module}
                elif "builtins.getattr" in called and rest and (key := self.text(rest[0])):
                    found |= {_member(each, key) for each in self.meanings(first, depth - 1)}
                elif "builtins.vars" in called:
                    found |= {f"{each}.__dict__" for each in self.meanings(first, depth - 1)}
        return found

    def text(self, node: ast.AST, depth: int = _DEPTH) -> str | None:
        """The string that an expression always is."""
        if node not in self._texts and depth:
            self._texts[node] = None
            text = self._fold(node, depth - 1)
            self._texts[node] = text and text[:_LONGEST]
        return self._texts.get(node)

    def sources(self, node: ast.AST) -> Iterator[ast.AST]:
        """An expression's parts, and those of the values of its variables."""
        queue, seen = [node], {node}
        for each in queue:
            yield each
            for part in [*ast.iter_child_nodes(each), *self.values.get(_variable(each) or "", ())[:_MEANINGS]]:
                if part not in seen and len(queue) < _VISITS:
                    seen.add(part)
                    queue.append(part)

    def functions_around(self, node: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield node

    def _fold(self, node: ast.AST, depth: int) -> str | None:
        parts: list[ast.expr]
        glue: str | None = ""
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Constant(value=bytes(raw)):
                return raw.decode("latin-1")
            case ast.Subscript(value=value, slice=ast.Slice(lower=None, upper=None, step=ast.UnaryOp(op=ast.USub()))):
                return (text := self.text(value, depth) or "")[::-1] or None
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                parts = [left, right]
            case ast.JoinedStr(values=values):
                parts = [each.value if isinstance(each, ast.FormattedValue) else each for each in values]
            case ast.Call(func=ast.Attribute(value=value, attr="join"), args=[ast.List() | ast.Tuple() as items]):
                parts, glue = items.elts, self.text(value, depth)
            case _:
                if len(parts := self.values.get(_variable(node) or "", [])) != 1:
                    return None
        texts = [self.text(part, depth) for part in parts[:_VISITS]]
        return None if glue is None or None in texts else glue.join(map(str, texts))

    def _bind(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names=names):
                for alias in names:
                    top = alias.name.partition(".")[0]
                    self.aliases[alias.asname or top].add(alias.name if alias.asname else top)
            case ast.ImportFrom(module=module, names=names, level=level):
                source = "." * bool(level) + (module or "")
                for alias in names:
                    if alias.name != "*":
                        self.aliases[alias.asname or alias.name].add(_member(source.removesuffix("."), alias.name))
                    elif len(self.stars) < _MEANINGS:
                        self.stars.add(source)
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign() | ast.NamedExpr() | ast.AugAssign() if node.value:
                self._assign(node.target, node.value)
            case ast.arguments(args=names, defaults=defaults):
                for name, default in zip(reversed(names), reversed(defaults), strict=False):
                    # The name is not the value, since a caller may pass another.
                    self.values[name.arg] += [default, ast.Constant(None)]

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
            for pair in zip(target.elts, value.elts, strict=False):
                self._assign(*pair)
        elif name := _variable(target):
            self.values[name].append(value)


def resolved(trees: Mapping[str, ast.Module]) -> dict[str, Names]:
    """Each file's names, with aliases followed within it and into the others."""
    files = {file: Names(tree) for file, tree in trees.items()}
    modules = {PurePosixPath(file.removesuffix("/__init__.py")).stem: names for file, names in files.items()}
    for _ in range(_ROUNDS):
        for names in files.values():
            for name, values in names.values.items():
                if found := {meaning for value in values for meaning in names.meanings(value)}:
                    names.aliases[name] |= found
            for star in names.stars:
                if (other := modules.get(star.rpartition(".")[2])) and other is not names:
                    names.aliases.update({k: set(v) for k, v in other.aliases.items() if k not in names.aliases})
            for name, known in names.aliases.items():
                for meaning in list(known):
                    module, _dot, member = meaning.rpartition(".")
                    if other := modules.get(module.rpartition(".")[2]):
                        known |= other.aliases.get(member, set())
                names.aliases[name] = set(sorted(known, key=lambda each: (len(each), each))[:_MEANINGS])
    return files


def _member(owner: str, name: str) -> str:
    return name.lstrip("_") if name.lstrip("_") in _REEXPORTED else f"{owner}.{name}"[:200]


def _variable(node: ast.AST) -> str | None:
    """`self.x` shares a key with `x`, which a class body may have set."""
    match node:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
            return name
    return None
