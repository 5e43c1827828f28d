"""`tokaudit.toml` and `[tool.tokaudit]`, and the options that result from them and the command line."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokaudit.catalog.registry import available_checks, find_check
from tokaudit.catalog.selection import checks_for
from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Severity
from tokaudit.core.options import Options
from tokaudit.core.userfiles import expanded
from tokaudit.run.gate.distrust import Distrust
from tokaudit.run.gate.ignores import Ignore
from tokaudit.source.target.links import Boundary
from tokaudit.source.target.spec import split_commit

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
    if asked.max_length and not options.corpus:
        raise UsageError("--max-length tells where training cuts the rows of a dataset. Name that with --corpus.")
    if options.baseline is not None and distrust.refuses(expanded(options.baseline), "baseline"):
        options = replace(options, baseline=None)
    return options, replace(config, notices=(*distrust.notices, *config.notices))


def _merged(given: Mapping[str, Any], asked: Options, path: Path | None) -> tuple[Options, Config]:
    if path is None:
        return asked, Config()
    from tokaudit.run.gate.config_file import parse_config, read_table  # A run without a config is spared its imports.

    if (table := read_table(path, named=asked.config is not None)) is None:
        return asked, Config()
    try:
        settings, severities, ignores = parse_config(table)
        own = Options(**settings)
        checks_for(Options(select=own.select, skip=own.skip, runtime=own.runtime, plugin=asked.plugin))
        for id in (*(key.partition("/")[0] for key in severities), *(ignore.check for ignore in ignores)):
            find_check(id, asked.plugin)
        settings["skip"] = tuple(name for name in own.skip if not _hides_selected(name, asked))
        overruled = {*given, *_overruled(own, asked)}
        settings = {key: value for key, value in settings.items() if key not in overruled}
        settings |= _resolved_paths(settings, own, path, anywhere=asked.config is not None)
    except UsageError as error:
        raise UsageError(f"In {path}: {error}") from None
    narrowing = tuple(key.replace("_", "-") for key in _NARROWING if settings.get(key))
    notices = (f"--static left the corpus of {path.name} unread.",) if own.corpus and asked.static else ()
    config = Config(name=path.name, severities=severities, ignores=ignores, narrowing=narrowing, notices=notices)
    return Options(**settings, **given), config


def _overruled(own: Options, asked: Options) -> set[str]:
    """The config's settings that give way to other options of the command line, which they would clash with."""
    loads = (
        asked.deep
        or asked.transformers
        or asked.python
        or asked.server
        or asked.runtime
        or asked.corpus
        or asked.command
    )
    clashes = {
        "static": loads,
        "deep": asked.static,
        "corpus": asked.static,
        "transformers": asked.static or asked.python,
        "runtime": own.runtime and (asked.static or not _selects_a_reader("runtime", asked)),
    }
    hiding = (*_NARROWING, "baseline") if asked.no_ignores else ()
    return {*(key for key, does in clashes.items() if does), *hiding}


def _resolved_paths(settings: Mapping[str, Any], own: Options, config: Path, anywhere: bool) -> dict[str, Any]:
    """Those of the settings that name files, which are relative to the config."""
    paths: dict[str, Any] = {}
    if "corpus" in settings:
        paths["corpus"] = [_beside(config, name, anywhere) for name in own.corpus]
    if "baseline" in settings:
        paths["baseline"] = _beside(config, settings["baseline"], anywhere)
    if "base" in settings:
        paths["base"] = _base_beside(config, settings["base"], anywhere)
    return paths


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
