"""The source of a runtime's driver with all that it names, so that a snippet calls the runtime as the audit did."""

import ast
from functools import cache
from pathlib import Path

from tokaudit.programs.worker import inference


def driver_source(driver: type) -> str:
    parts: dict[str, None] = {}
    _gather(driver.__module__.rpartition(".")[2], driver.__name__, parts)
    return "\n".join(parts)


def _gather(module: str, name: str, parts: dict[str, None]) -> None:
    """What a definition needs goes before it."""
    lines, definitions = _definitions(module)
    match node := definitions.get(name):
        case ast.Import():
            parts[f"import {name}"] = None
        case ast.ImportFrom(level=0):
            parts[f"from {node.module} import {name}"] = None
        case ast.ImportFrom():
            _gather(str(node.module), name, parts)
        case ast.stmt():
            for used in dict.fromkeys(each.id for each in ast.walk(node) if isinstance(each, ast.Name)):
                if used != name:
                    _gather(module, used, parts)
            parts["\n".join(lines[node.lineno - 1 : node.end_lineno]) + "\n"] = None


@cache
def _definitions(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    source = Path(inference.__file__).with_name(f"{module}.py").read_text("utf-8")
    found: dict[str, ast.stmt] = {}
    for node in ast.parse(source).body:
        match node:
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                found |= {alias.name: node for alias in names}
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                found[name] = node
    return source.split("\n"), found
