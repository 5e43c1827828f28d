"""Which of a repository's files its code needs, worked out without running it."""

import ast
import posixpath
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from tokaudit.source.files.names import is_weights
from tokaudit.source.files.references import Reference
from tokaudit.source.target import limits

# transformers finds relative imports by pattern, even in a docstring, and fails if one's file is absent.
_RELATIVE_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+(\.[\w.]+)", re.MULTILINE)


def entry_modules(references: Iterable[Reference], files: Collection[str]) -> set[str]:
    """The files that importing these classes starts with."""
    modules = (each.module.replace("/", ".") for each in references)
    return {name for module in modules for name in _module_files("", module) if name in files}


def needed_by(name: str, source: bytes, files: Collection[str]) -> set[str]:
    """The files that the module `name` imports, and those other than weights that it names in a string."""
    nodes: list[ast.AST] = []
    if len(source) <= limits.PYTHON_BYTES:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    here = posixpath.dirname(name)
    modules = {*_imports(nodes), *_RELATIVE_IMPORT.findall(source.decode(errors="replace"))}
    imported = {file for module in modules for file in _resolve(here, module) if file in files}

    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    # A path may be written whole, or joined from its parts.
    parts = {part for string in strings if "\n" not in string for part in string.split("/")}
    named = {file for file in files if parts.issuperset(file.removeprefix(f"{here}/").split("/"))}
    return imported | {file for file in named if not is_weights(file)}


def _imports(nodes: list[ast.AST]) -> Iterator[str]:
    """Each dotted name that may be a module, with a relative import's leading dots."""
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                package = "." * level + (f"{module}." if module else "")
                yield from (package + alias.name for alias in aliases)
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(literal)), *_],
            ):
                yield literal


def _resolve(here: str, module: str) -> Iterator[str]:
    dotted = module.lstrip(".")
    if level := len(module) - len(dotted):
        package = posixpath.normpath(posixpath.join(here, "../" * (level - 1)))
        package = "" if package == "." else package
        if package:
            yield f"{package}/__init__.py"
        yield from _module_files(package, dotted)
    else:
        yield from _module_files("", dotted)
        yield from _module_files(here, dotted)


def _module_files(package: str, dotted: str) -> Iterator[str]:
    """Importing a.b runs a first, and either may be a file or a package."""
    for part in dotted.split(".")[:32]:
        package = posixpath.join(package, part)
        yield f"{package}.py"
        yield f"{package}/__init__.py"
