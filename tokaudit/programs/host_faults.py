"""Tells a failure for want of something on this machine from one that the files caused."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.core.tempdirs import DiskFull, says_disk_is_full
from tokaudit.programs.failure import Failure, LoadFailure
from tokaudit.programs.packages import install_advice
from tokaudit.programs.recipes import Recipe
from tokaudit.programs.worker.transformers_internals import PARTS, TESTED, BrokenHook
from tokaudit.source.files.folder import Files

_MECAB_DICTIONARIES = ("ipadic", "unidic_lite", "unidic")


def blame_host(failure: LoadFailure, recipe: Recipe) -> None:
    """Raises Blocked, with the remedy, where the fault is this machine's."""
    if not (modules := list(failure.missing_packages)):
        return
    if (runtime := recipe.runtime) and runtime.extra:
        raise Blocked(f"Reading {recipe.file} needs {runtime.name}, which this Python lacks. Run: {runtime.install}")
    if not runtime:
        files = Files(Path(recipe.arguments["root"], recipe.arguments["name"]))
        # Its own module, imported as if it were installed: a package of that name would be a stranger's.
        if not (modules := [name for name in modules if f"{name}.py" not in files]):
            return
        # All at once, since the next run would ask for the dictionary.
        dictionary = files.get("tokenizer_config.json", "mecab_kwargs", "mecab_dic")
        if modules == ["fugashi"] and dictionary in _MECAB_DICTIONARIES:
            modules.append(dictionary)
    raise Blocked(install_advice(modules))


def blame_python(imports: Mapping[str, Any], failures: Iterable[Failure], loading: str | None = None) -> None:
    """Raises Blocked where the fault is this Python's, by what it said of its `imports` before it read the target."""
    absent, broken = imports["absent"], imports["errors"]
    if loading in broken and loading not in absent:
        if says_disk_is_full(broken[loading]):
            raise DiskFull
        raise Blocked(
            f"This Python cannot import {loading} ({' '.join(broken[loading].split())[:300]}). "
            f"Mend it: pip install --force-reinstall {loading}"
        )
    for failure in failures:
        if names := [name for name in absent if _asks_for(failure, name)]:
            # All at once, since the next run would ask for the next.
            raise Blocked(f"This Python lacks {', '.join(names)}. Run: pip install {' '.join(absent)}")


def _asks_for(failure: Failure, package: str) -> bool:
    words = failure.words.lower()
    is_about_imports = failure.exception in ("ImportError", "ModuleNotFoundError") or "install" in words
    return package in failure.missing_packages or (is_about_imports and package in words)


def broken_hook_advice(hook: BrokenHook, imports: Mapping[str, Any]) -> str:
    return (
        f"To {PARTS[hook.part].purpose}, tokaudit needs a private part of transformers, {hook.part}, which release "
        f"{imports['libraries'].get('transformers', 'in use')} lacks or uses differently. "
        f"Upgrade tokaudit, or give --transformers {TESTED[-1]}."
    )
