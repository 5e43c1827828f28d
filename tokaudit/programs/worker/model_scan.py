"""Puts off transformers' scan of its `models/` folder, which is a third of its import and which few loads need.

The scan fills the tables by which `transformers.BertModel` finds its module. `AutoTokenizer` imports a model's package
directly. So the import sees only `models/auto` and the tokenizers' modules, and the tables are completed when another
name is missing from them.

This rests on private code, so other releases than those that the tests run under get the plain import.
"""

import contextlib
import importlib
import importlib.metadata
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TESTED = ("4.57.", "5.27.")
_TOKENIZER = ("Tokenizer", "TokenizerFast")
_MODEL = re.compile(r"transformers[/\\]models[/\\](?!auto$|deprecated$).+")


def import_transformers() -> Any:
    try:
        is_tested = importlib.metadata.version("transformers").startswith(TESTED)
    except importlib.metadata.PackageNotFoundError:
        is_tested = False
    if not is_tested or "transformers" in sys.modules:
        return importlib.import_module("transformers")
    with _only_tokenizers():
        package = importlib.import_module("transformers")
        models = importlib.import_module("transformers.models")
    scanning = importlib.import_module("transformers.utils.import_utils")
    scanning.create_import_structure_from_path.cache_clear()
    scanning.define_import_structure.cache_clear()
    _complete_on_a_miss(package, scanning, "models")
    _complete_on_a_miss(models, scanning, None)
    return package


@contextlib.contextmanager
def _only_tokenizers() -> Iterator[None]:
    scandir = os.scandir

    def shortened(path: Any = ".") -> Any:
        if isinstance(path, int) or not _MODEL.search(os.fsdecode(path)):
            return scandir(path)
        with scandir(path) as entries:
            return contextlib.nullcontext([entry for entry in entries if entry.name.startswith("tokenization_")])

    os.scandir = shortened
    try:
        yield
    finally:
        os.scandir = scandir


def _complete_on_a_miss(module: Any, scanning: Any, prefix: str | None) -> None:
    lazy: Any = type(module)
    exported = vars(module).pop("__all__")
    folder = Path(scanning.__file__).parents[1] / "models"

    def complete() -> None:
        whole = lazy(module.__name__, module.__file__, scanning.define_import_structure(folder, prefix=prefix))
        # What the package's own table lists takes precedence over a model's export, as in the plain import.
        for table in ("_class_to_module", "_object_missing_backend", "_import_structure"):
            setattr(module, table, getattr(whole, table) | getattr(module, table))
        module._modules |= whole._modules
        module.__all__ = [*dict.fromkeys([*exported, *whole.__all__])]
        module.__class__ = lazy

    class Deferred(lazy):  # type: ignore[misc]
        def __getattr__(self, name: str) -> Any:
            is_known = name in self._class_to_module or name in self._modules or name.endswith(_TOKENIZER)
            if name == "__all__" or not (is_known or name.startswith("__")):
                complete()
                return getattr(self, name)
            return lazy.__getattr__(self, name)

        def __dir__(self) -> list[str]:
            complete()
            return dir(self)

    module.__class__ = Deferred
