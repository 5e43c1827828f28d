"""Takes AutoConfig and AutoProcessor as far as they go without importing the repository's code."""

import contextlib
from pathlib import Path
from typing import Any

from .pretrained import _reachable_as
from .transformers_internals import part, stop_before_code, stop_before_tokenizers


def held_templates(value: Any) -> dict[str, str]:
    """Name -> source, from any form that a `chat_template` attribute takes."""
    if isinstance(value, list | tuple):
        value = {each.get("name"): each.get("template") for each in value if isinstance(each, dict)}
    table = value if isinstance(value, dict) else {"default": value}
    return {name: text for name, text in table.items() if isinstance(name, str) and isinstance(text, str)}


def survey(root: str, name: str, confined: bool) -> dict[str, Any]:
    """The templates that a processor would hold, and the modules that the loaders would import."""
    import transformers

    source = _reachable_as(name, Path(root))
    modules: list[str] = []

    def note_module(repo: str, file: str) -> None:
        modules.append(file if repo == source else f"{repo}--{file}")
        if repo == source:
            Path(source, file).exists()  # So it counts among the files that were asked for.

    stop_before_code(note_module)
    stop_before_tokenizers()  # Another worker builds the tokenizer.
    for loader in ("AutoConfig", "AutoProcessor"):
        with contextlib.suppress(Exception):  # Most processors need torch in the end.
            getattr(transformers, loader).from_pretrained(source, trust_remote_code=confined)
    templates = {}
    with contextlib.suppress(Exception):  # Then no processor loads, and none holds a template.
        settings, keywords = part("get_processor_dict")(source)
        templates = held_templates(settings.get("chat_template") or keywords.get("chat_template"))
    return {"class_name": "AutoProcessor", "templates": templates, "modules": modules}
