"""Imports the tokenizer libraries before confinement, and reports their versions."""

import contextlib
import importlib
import platform
import sys
from collections.abc import Iterator
from typing import Any

from .absent import is_installed, observe
from .transformers_internals import import_transformers

FRAMEWORKS = ("torch", "tensorflow", "jax", "flax")
REPORTED = ("transformers", "tokenizers", "sentencepiece", "tiktoken")
EXPECTED = {name: name for name in (*REPORTED, "jinja2", "minijinja")} | {"protobuf": "google.protobuf"}
"""Distribution -> module, for what tokaudit depends on and an environment of the user's may lack."""


def preload(names: list[str]) -> dict[str, Any]:
    """A name may be `module:attribute`, where the attribute is what imports the part that is needed.

    `inference` and a runtime's name stand for what that runtime imports.
    """
    errors = {}
    if names[:1] == ["inference"]:
        from .inference import INFERENCE_RUNTIMES

        with contextlib.suppress(Exception):  # The driver meets the same, and reports it.
            INFERENCE_RUNTIMES[names[1]].driver.prepare()  # type: ignore[attr-defined]
        names = []
    observe()
    for name in FRAMEWORKS:  # Hidden, they are never looked for, and so would not be noted as absent.
        is_installed(name)
    with _frameworks_hidden():
        for name, _, attribute in (each.partition(":") for each in names):
            try:
                module = import_transformers() if name == "transformers" else importlib.import_module(name)
                if attribute or name == "transformers":
                    getattr(module, attribute or "AutoTokenizer")
            except Exception as error:
                errors[name] = f"{type(error).__name__}: {error}"
    versions = {name: str(getattr(sys.modules[name], "__version__", "")) for name in REPORTED if name in sys.modules}
    absent = [name for name, module in EXPECTED.items() if not is_installed(module)]
    return {"python": platform.python_version(), "libraries": versions, "errors": errors, "absent": absent}


@contextlib.contextmanager
def _frameworks_hidden() -> Iterator[None]:
    """transformers imports any framework that it finds, which costs seconds and gigabytes and changes no id.

    It looks once, so repository code that really needs one can still import it afterwards.
    """
    hidden = [name for name in FRAMEWORKS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            sys.modules.pop(name, None)
