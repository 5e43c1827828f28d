"""Reads `tokaudit.toml` or `[tool.tokaudit]`, and checks each key."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Severity
from tokaudit.core.options import Options
from tokaudit.core.userfiles import read_text
from tokaudit.core.validation import fits
from tokaudit.programs.runtime_names import environment_in
from tokaudit.run.gate.ignores import Ignore

_Shape = tuple[str, Any]
"""What a key takes, in words and as a type."""
_TEXT: _Shape = "a string that is not empty", Annotated[str, Meta(pattern=r"\S")]
_STRINGS: _Shape = "a list of strings", str | list[str]
_FLAG: _Shape = "true or false", bool
_LEVEL: _Shape = '"error", "warning" or "note"', Severity
_KEYS: dict[str, _Shape] = {
    "select": _STRINGS,
    "skip": _STRINGS,
    "static": _FLAG,
    "deep": _FLAG,
    "seed": ("a whole number", int),
    "vocab-size": ("a positive whole number", Annotated[int, Meta(gt=0)]),
    "corpus": _STRINGS,
    "max-length": ("a positive whole number", Annotated[int, Meta(gt=0)]),
    "transformers": _STRINGS,
    "runtime": _STRINGS,
    "fail-on": _LEVEL,
    "baseline": _TEXT,
    "base": _TEXT,
    "severity": ("a table, under [severity]", dict),
    "ignore": ("a list of tables, each under [[ignore]]", list[dict[str, Any]]),
}
_IGNORE_KEYS: dict[str, _Shape] = {
    "check": _TEXT,
    "kind": _TEXT,
    "subjects": ("a list of one or more strings", str | Annotated[list[str], Meta(min_length=1)]),
    "reason": _TEXT,
}
_NEVER = {"plugin": "--plugin", "plugins": "--plugin", "trust-remote-code": "--trust-remote-code"}
_NOT_ITS_CHOICE = ("python", "gguf", "template", "server", "server-model", "command")
"""A config may be the audited repository's, and these would start its program, read any file or send a request."""


class ConfigFile(NamedTuple):
    settings: dict[str, Any]
    """By the names of `Options`."""
    severities: dict[str, Severity]
    ignores: tuple[Ignore, ...]


def parse_config(document: Mapping[str, Any]) -> ConfigFile:
    table = _checked(document, _KEYS, "")
    if any(map(environment_in, Options(runtime=table.get("runtime", ())).runtime)):
        raise UsageError("A config cannot name a runtime's environment. Give NAME=PATH to --runtime.")
    severities = _severities(table.pop("severity", {}))
    ignores = tuple(_ignore(each, number) for number, each in enumerate(table.pop("ignore", []), 1))
    return ConfigFile({key.replace("-", "_"): value for key, value in table.items()}, severities, ignores)


def read_table(path: Path, named: bool) -> dict[str, Any] | None:
    """None for a pyproject.toml that has no table of ours, unless the user has `named` it."""
    try:
        document = tomllib.loads(read_text(path, "config"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The config {path} is not valid TOML: {error}. Mend it there.") from None
    tools = document.get("tool")
    if isinstance(tools, dict) and isinstance(table := tools.get("tokaudit"), dict):
        if stray := [key for key in document if key.replace("_", "-") in _KEYS]:
            raise UsageError(f"In {path}: {stray[0]} stands outside [tool.tokaudit]. Move it there.")
        return table
    if isinstance(tools, dict) and "tokaudit" in tools:
        raise UsageError(f"In {path}: tool.tokaudit must be one table. Write it as [tool.tokaudit].")
    if path.name != "pyproject.toml":
        return document
    if named:
        raise UsageError(f"{path} has no [tool.tokaudit] table. Add one, or name another file.")
    return None


def _checked(table: Mapping[str, Any], shapes: Mapping[str, _Shape], where: str) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for spelled, value in table.items():
        key = spelled.replace("_", "-")
        if key in _NEVER:
            raise UsageError(f"A config can neither load code nor grant trust. Remove {spelled}; use {_NEVER[key]}.")
        if key in _NOT_ITS_CHOICE:
            raise UsageError(
                f"A config cannot name a program, a model file or a server. Remove {spelled}; use --{key}."
            )
        if key not in shapes:
            raise UsageError(f"There is no key named {spelled}{where}. {_suggestion(key, shapes)}")
        if key in checked:
            raise UsageError(f"{key} is given twice{where}. Remove one.")
        if not fits(value, shapes[key][1]):
            raise UsageError(f"{spelled}{where} takes {shapes[key][0]}, not {value!r}.")
        checked[key] = value
    return checked


def _suggestion(key: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(key.lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."


def _severities(table: Mapping[str, Any]) -> dict[str, Severity]:
    for key, level in table.items():
        if not fits(level, Severity):
            hint = ' Name a kind in quotes, as "check/kind".' if isinstance(level, dict) else ""
            raise UsageError(f"The severity of {key} takes {_LEVEL[0]}, not {level!r}.{hint}")
    return {key: Severity(level) for key, level in table.items()}


def _ignore(table: Mapping[str, Any], number: int) -> Ignore:
    keys = _checked(table, _IGNORE_KEYS, f" in ignore {number}")
    if "check" not in keys:
        raise UsageError(f'Ignore {number} names no check. Add one, as in check = "id-range".')
    if "reason" not in keys:
        raise UsageError(f'The ignore for {keys["check"]} needs a reason. Add reason = "why this is acceptable".')
    check, _, kind = keys["check"].partition("/")
    if kind and "kind" in keys:
        raise UsageError(f'The ignore for {keys["check"]} names a kind twice. Write check = "{check}", or remove kind.')
    subjects = keys.get("subjects", [])
    subjects = [subjects] if isinstance(subjects, str) else subjects
    return Ignore(check, " ".join(keys["reason"].split()), keys.get("kind", kind or None), frozenset(subjects))
