"""Tells a load that failed for want of something on this machine from one that the files made fail."""

from pathlib import Path

from tokaudit.core.errors import Blocked
from tokaudit.programs.engine import LoadFailure
from tokaudit.programs.packages import install_advice
from tokaudit.programs.recipes import Recipe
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
