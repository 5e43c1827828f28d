"""Takes AutoConfig and AutoProcessor as far as they go without importing the repository's code."""

import contextlib
from pathlib import Path
from typing import Any

from .pretrained import _reachable_as


class _Stopped(ValueError):
    """The loaders catch this type, and try their next way."""


def held_templates(value: Any) -> dict[str, str]:
    """Name -> source, from any form that a `chat_template` attribute takes."""
    if isinstance(value, list | tuple):
        value = {each.get("name"): each.get("template") for each in value if isinstance(each, dict)}
    table = value if isinstance(value, dict) else {"default": value}
    return {name: text for name, text in table.items() if isinstance(name, str) and isinstance(text, str)}


def survey(root: str, name: str, confined: bool) -> dict[str, Any]:
    """The templates that a processor would hold, and the modules that the loaders would import."""
    import transformers
    from transformers import dynamic_module_utils
    from transformers.processing_utils import ProcessorMixin

    source = _reachable_as(name, Path(root))
    modules: list[str] = []

    def note_module(repo: Any, file: str, *_: Any, **__: Any) -> None:
        modules.append(file if str(repo) == source else f"{repo}--{file}")
        if str(repo) == source:
            Path(source, file).exists()  # So it counts among the files that were asked for.
        raise _Stopped

    def stop(*_: Any, **__: Any) -> None:
        raise _Stopped

    vars(dynamic_module_utils).update(get_cached_module_file=note_module, get_class_in_module=stop)
    # By then its files have been asked for, and another worker builds the tokenizer.
    transformers.PreTrainedTokenizerBase._from_pretrained = stop
    for loader in ("AutoConfig", "AutoProcessor"):
        with contextlib.suppress(Exception):  # Most processors need torch in the end.
            getattr(transformers, loader).from_pretrained(source, trust_remote_code=confined)
    templates = {}
    with contextlib.suppress(Exception):  # Then no processor loads, and none holds a template.
        settings, keywords = ProcessorMixin.get_processor_dict(source)
        templates = held_templates(settings.get("chat_template") or keywords.get("chat_template"))
    return {"class_name": "AutoProcessor", "templates": templates, "modules": modules}
