"""The commands and flags of the installed tokaudit, as plain data. It must run under a released version too."""

import typing
from enum import EnumType

from typer.main import get_command

from tokaudit.cli.app import app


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


def _choices(hint):
    enums = (each for each in (hint, *typing.get_args(hint)) if isinstance(each, EnumType))
    return [member.value for each in enums for member in each]
