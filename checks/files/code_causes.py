"""The two commonest reasons why a repository's own class fails to load, read from its error and its syntax tree."""

import ast
import re
from collections.abc import Iterator, Sequence

from tokaudit import Audit, LoadFailure, Location, listed
from tokaudit.facts.working_release import self_attributes

from .class_causes import Cause
from .missing_files import files_in_code

_NOT_FOUND = re.compile(r"No such file|Unable to load vocabulary|(?:n't|not) (?:find|found|exist)", re.IGNORECASE)


def code_causes(audit: Audit, failure: LoadFailure, frames: Sequence[Location]) -> Iterator[Cause]:
    """`frames` are the lines of repository code that the error passed through, innermost last."""
    if failure.exception == "FileNotFoundError" or _NOT_FOUND.search(failure.words):
        yield from _opened_by_name(audit, failure, frames)
    # A property that raises AttributeError falls back on transformers' __getattr__, which returns the property itself.
    if frames and (failure.exception == "AttributeError" or "'property'" in failure.words):
        yield from _set_too_late(audit, frames)


def _opened_by_name(audit: Audit, failure: LoadFailure, frames: Sequence[Location]) -> Iterator[Cause]:
    quoted = re.findall(r"""['"](?:\./)?([^'"/\s]+\.\w+)['"]""", failure.words)
    places = [(name, frames[-1]) for name in quoted] if frames else _bare_names(audit)
    for name, at in places:
        if name in audit.files:
            unlisted = name not in files_in_code(audit)
            fix = f'Give the class vocab_files_names = {{"vocab_file": "{name}"}}, and open' if unlisted else "Open"
            yield Cause(
                f"the class looks for {name} in the working directory, and not in the repository, which has it",
                f"{fix} the path that transformers passes to __init__.",
                at,
            )


def _bare_names(audit: Audit) -> Iterator[tuple[str, Location]]:
    """The paths that the code opens as they are. transformers hides the name and the line of an OSError."""
    for file, tree in audit.code.trees.items():
        for node in ast.walk(tree):
            match node:
                case ast.Call(func=ast.Name(id="open"), args=[ast.Constant(value=str(name)), *_]):
                    yield name.removeprefix("./"), Location(file, node.lineno)


def _set_too_late(audit: Audit, frames: Sequence[Location]) -> Iterator[Cause]:
    for file, tree in audit.code.trees.items():
        lines = [frame.line or 0 for frame in frames if frame.file == file]
        for owner in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
            methods = {node.name: node for node in owner.body if isinstance(node, ast.FunctionDef)}
            body = methods["__init__"].body if "__init__" in methods else []
            call = next((each for each in body if _calls_base(each) and _spans(each, lines)), None)
            called = [name for name, method in methods.items() if name != "__init__" and _spans(method, lines)]
            if not call or not called:
                continue
            split = body.index(call)
            late = self_attributes(body[split:], ast.Store) - self_attributes(body[:split], ast.Store)
            if names := [f"self.{name}" for name in sorted(late & _read_by(called, methods))]:
                yield Cause(
                    f"{owner.name} sets {listed(names)} after super().__init__, which since transformers 4.34 "
                    f"already needs {'it' if len(names) == 1 else 'them'} for {called[0]}",
                    f"Set {listed(names)} before the call of super().__init__ at {file}:{call.lineno}.",
                    Location(file, call.lineno),
                )


def _calls_base(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="__init__"))):
            return True
    return False


def _spans(node: ast.stmt, lines: Sequence[int]) -> bool:
    return any(node.lineno <= line <= (node.end_lineno or 0) for line in lines)


def _read_by(names: Sequence[str], methods: dict[str, ast.FunctionDef]) -> set[str]:
    """The attributes that these methods read, themselves or through other methods and properties."""
    read, pending = {*names}, [*names]
    while pending:
        new = self_attributes(methods[pending.pop()].body, ast.Load) - read
        read |= new
        pending += new & methods.keys()
    return read
