"""`tokaudit.toml` and `[tool.tokaudit]`, and the options that result from them and the command line."""

import os
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokaudit.catalog.registry import available_checks, find_check
from tokaudit.catalog.selection import checks_for
from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Severity
from tokaudit.core.options import Options
from tokaudit.core.userfiles import expanded, read_text
from tokaudit.run.gate.distrust import Distrust
from tokaudit.run.gate.ignores import Ignore
from tokaudit.source.target.links import Boundary
from tokaudit.source.target.spec import split_commit

_Shape = tuple[str, Callable[[Any], bool]]


def _is_strings(value: Any) -> bool:
    return all(isinstance(each, str) for each in (value if isinstance(value, list) else [value]))


_TEXT: _Shape = "a string that is not empty", lambda value: isinstance(value, str) and bool(value.strip())
_STRINGS: _Shape = "a list of strings", _is_strings
_FLAG: _Shape = "true or false", lambda value: isinstance(value, bool)
_LEVEL: _Shape = '"error", "warning" or "note"', lambda value: value in list(Severity)
_KEYS: dict[str, _Shape] = {
    "select": _STRINGS,
    "skip": _STRINGS,
    "static": _FLAG,
    "deep": _FLAG,
    "seed": ("a whole number", lambda value: type(value) is int),
    "vocab-size": ("a positive whole number", lambda value: type(value) is int and value > 0),
    "corpus": _STRINGS,
    "transformers": _STRINGS,
    "runtime": _STRINGS,
    "fail-on": _LEVEL,
    "baseline": _TEXT,
    "base": _TEXT,
    "severity": ("a table, under [severity]", lambda value: isinstance(value, dict)),
    "ignore": (
        "a list of tables, each under [[ignore]]",
        lambda value: isinstance(value, list) and all(isinstance(each, dict) for each in value),
    ),
}
_IGNORE_KEYS: dict[str, _Shape] = {
    "check": _TEXT,
    "kind": _TEXT,
    "subjects": ("a list of one or more strings", lambda value: value != [] and _is_strings(value)),
    "reason": _TEXT,
}
_NEVER = {"plugin": "--plugin", "plugins": "--plugin", "trust-remote-code": "--trust-remote-code"}
_NOT_ITS_CHOICE = ("python", "gguf", "template", "server", "server-model")
"""A config may be the audited repository's, and these would start its program, read any file or send a request."""
_NARROWING = ("select", "skip", "static", "vocab_size", "transformers")
"""The options with which a config can keep a defect from being seen."""


@dataclass(frozen=True, kw_only=True)
class Config:
    name: str = ""
    severities: Mapping[str, Severity] = field(default_factory=dict)
    """By `check` or `check/kind`."""
    ignores: tuple[Ignore, ...] = ()
    narrowing: tuple[str, ...] = ()
    """The keys in force that can keep a defect from being seen."""
    notices: tuple[str, ...] = ()
    """Which files were passed over, and why."""


def configured(
    given: Mapping[str, Any], *, discover: bool = False, targets: Sequence[str] = ()
) -> tuple[Options, Config]:
    """`given` holds only the options that the user named, and these win."""
    asked = Options(**given)
    distrust = Distrust(targets, asked)
    if asked.config is None:
        path = _discovered(distrust) if discover else None
    else:
        path = None if distrust.refuses(expanded(asked.config), "config") else expanded(asked.config)
    options, config = _merged(given, asked, path)
    if options.ignore_inherited and not options.base:
        raise UsageError("--ignore-inherited needs the model to compare with. Name it with --base.")
    if options.baseline is not None and distrust.refuses(expanded(options.baseline), "baseline"):
        options = replace(options, baseline=None)
    return options, replace(config, notices=(*distrust.notices, *config.notices))


def _merged(given: Mapping[str, Any], asked: Options, path: Path | None) -> tuple[Options, Config]:
    if path is None or (document := _document(path, named=asked.config is not None)) is None:
        return asked, Config()
    try:
        table = _checked(document, _KEYS, "")
        severities = _severities(table.pop("severity", {}))
        ignores = tuple(_ignore(each, number) for number, each in enumerate(table.pop("ignore", []), 1))
        settings = {key.replace("-", "_"): value for key, value in table.items()}
        own = Options(**settings)
        checks_for(Options(select=own.select, skip=own.skip, runtime=own.runtime, plugin=asked.plugin))
        for id in (*(key.partition("/")[0] for key in severities), *(ignore.check for ignore in ignores)):
            find_check(id, asked.plugin)
        settings["skip"] = tuple(name for name in own.skip if not _hides_selected(name, asked))
        overruled = {*given, *["static"] * asked.deep, *["deep"] * asked.static}
        if asked.transformers or asked.python or asked.server or asked.runtime or asked.corpus:
            overruled.add("static")
        if asked.static:
            overruled.add("corpus")
        if asked.static or asked.python:
            overruled.add("transformers")
        if own.runtime and (asked.static or not _selects_a_reader("runtime", asked)):
            overruled.add("runtime")
        if asked.no_ignores:
            overruled |= {*_NARROWING, "baseline"}
        settings = {key: value for key, value in settings.items() if key not in overruled}
        if "corpus" in settings:
            settings["corpus"] = [_beside(path, name, anywhere=asked.config is not None) for name in own.corpus]
        if "baseline" in settings:
            settings["baseline"] = _beside(path, settings["baseline"], anywhere=asked.config is not None)
        if "base" in settings:
            settings["base"] = _base_beside(path, settings["base"], anywhere=asked.config is not None)
    except UsageError as error:
        raise UsageError(f"In {path}: {error}") from None
    narrowing = tuple(key.replace("_", "-") for key in _NARROWING if settings.get(key))
    notices = (f"--static left the corpus of {path.name} unread.",) if own.corpus and asked.static else ()
    config = Config(name=path.name, severities=severities, ignores=ignores, narrowing=narrowing, notices=notices)
    return Options(**settings, **given), config


def _selects_a_reader(option: str, asked: Options) -> bool:
    return any(option in check.reads and asked.selects(check.id) for check in available_checks(asked.plugin).values())


def _hides_selected(skipped: str, asked: Options) -> bool:
    """What the command line selects runs, whatever the config skips. A skipped kind of a selected check stays so."""
    skipping = Options(skip=(skipped,))
    return not all(map(skipping.selects, asked.select))


def _discovered(distrust: Distrust) -> Path | None:
    if os.path.lexists(own := Path("tokaudit.toml")) and distrust.refuses(own, "config"):
        return None
    if own.is_file():
        return own
    if os.path.lexists(own):  # To pass over it would drop the severities that it raises.
        raise UsageError(f"The config {own} is a broken link, or not a regular file. Mend it or remove it.")
    # Another project's pyproject.toml is none of our business, even if it is broken.
    shared = Path("pyproject.toml")
    readable = shared.is_file() and os.access(shared, os.R_OK)
    if not readable or distrust.refuses(shared, "config"):
        return None
    return shared if b"tokaudit" in shared.read_bytes().replace(b"\0", b"") else None


def _document(path: Path, named: bool) -> dict[str, Any] | None:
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
        if not shapes[key][1](value):
            raise UsageError(f"{spelled}{where} takes {shapes[key][0]}, not {value!r}.")
        checked[key] = value
    return checked


def _suggestion(key: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(key.lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."


def _severities(table: Mapping[str, Any]) -> dict[str, Severity]:
    for key, level in table.items():
        if level not in list(Severity):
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


def _base_beside(config: Path, name: str, anywhere: bool) -> str:
    """A folder or FOLDER@REF has the rules of any path. A name that is neither is on the Hub."""
    if os.path.lexists(config.parent / expanded(name)) or "\0" in name:
        return _beside(config, name, anywhere)
    if at_commit := split_commit(name, config.parent.absolute()):
        return f"{_beside(config, str(at_commit[0]), anywhere)}@{at_commit[1]}"
    return _beside(config.absolute(), name, anywhere) if name.startswith((".", "~")) else name


def _beside(config: Path, name: str, anywhere: bool) -> str:
    """A config that was only found may be the audited repository's, whose author must not choose what is read."""
    path = config.parent / expanded(name)
    if "\0" in name:
        raise UsageError(f"{name!r} is not a path. Remove the NUL.")
    if not anywhere and Boundary(config.parent).is_crossed_by(path):
        raise UsageError(
            f"{name} leads outside this folder or into .git, which may hold credentials, so it was not read. "
            "Keep the file in this folder, or name the config with --config if you trust it."
        )
    return str(path)
