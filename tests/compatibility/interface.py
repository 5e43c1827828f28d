"""The public interface of the installed tokaudit, as plain data. It must run under a released version too."""

import ast
import dataclasses
import inspect
import textwrap
import typing
from enum import Enum, EnumType

from typer.main import get_command

import tokaudit
import tokaudit.testing
from tokaudit.cli.app import app

PRIVATE = {"Tokenizer.engine", "Tokenizer.memory", "Loader.engine"}
"""As docs/plugins.md says."""


def api():
    """Dotted name -> what a caller can rely on."""
    found = {}
    for module in (tokaudit, tokaudit.testing):
        for name in sorted(module.__all__):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if typing.get_origin(value):
                found[path] = {"is": "type alias"}
            elif inspect.isclass(value):
                found[path] = _class(value)
                members = {key: each for key, each in _members(value).items() if f"{name}.{key}" not in PRIVATE}
                found |= {f"{path}.{key}": each for key, each in sorted(members.items())}
            else:
                found[path] = {"is": "function", "parameters": parameters(value)}
    return found


def commands():
    """`command --flag`, or `command N` for an argument -> what it takes."""
    program, found = get_command(app), {}
    for name, command in {"tokaudit": program, **program.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found[name] = {}
        for each in command.params:
            for spelling in [arguments.index(each) + 1] if each in arguments else each.opts:
                found[f"{name} {spelling}"] = {
                    "switch": getattr(each, "is_flag", False),
                    "required": each.required,
                    "repeatable": each.multiple or each.nargs == -1,
                    "choices": _choices(typing.get_type_hints(command.callback)[each.name]),
                }
    return found


def parameters(function):
    """Each is its name, how it is passed, and its default or None."""
    return [
        [each.name, each.kind.name.lower(), None if each.default is each.empty else _shown(each.default)]
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]


def _choices(hint):
    enums = (each for each in (hint, *typing.get_args(hint)) if isinstance(each, EnumType))
    return [member.value for each in enums for member in each]


def _shown(default):
    return "<function>" if inspect.isroutine(default) else repr(default)


def _class(cls):
    public = [getattr(tokaudit, name) for name in tokaudit.__all__]
    bases = [each.__name__ for each in cls.__mro__[1:] if each in public or each.__module__ == "builtins"]
    described = {"is": "class", "bases": bases}
    if issubclass(cls, Enum):
        return described | {"values": [[each.name, each.value] for each in cls]}
    if dataclasses.is_dataclass(cls):
        return described | {"fields": [each.name for each in dataclasses.fields(cls)], "parameters": parameters(cls)}
    if issubclass(cls, tuple):
        return described | {"unpacks": list(cls._fields), "parameters": parameters(cls)}
    return described  # Only tokaudit makes the others, from parts that are not public.


def _members(cls):
    found = {}
    for owner in reversed([each for each in cls.__mro__ if each.__module__.startswith("tokaudit")]):
        found |= {name: {"is": "attribute"} for name in (*inspect.get_annotations(owner), *_set_in_init(owner))}
        for name in vars(owner):
            if inspect.isfunction(value := getattr(owner, name, None)) or inspect.ismethod(value):
                found[name] = {"is": "function", "parameters": parameters(value)}
            else:
                found[name] = {"is": "attribute"}
    return {name: each for name, each in found.items() if not name.startswith("_")}


def _set_in_init(cls):
    if "__init__" not in vars(cls) or dataclasses.is_dataclass(cls):
        return []
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls.__init__))))
    stores = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return [node.attr for node in stores if ast.unparse(node.value) == "self"]
