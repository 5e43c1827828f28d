"""A model's configs, less the values in which fine-tunes differ and which no audit reads."""

import json
import re
from typing import Any

from tokaudit.programs.worker.watching import MODEL_CONFIGS
from tokaudit.source.files.folder import Files

CONFIG, GENERATION = MODEL_CONFIGS

_DTYPES = ("float16", "bfloat16", "float32")
_TYPES: dict[str, type] = {
    **dict.fromkeys(("_name_or_path", "unsloth_version"), str),
    **dict.fromkeys(("use_cache", "gradient_checkpointing", "do_sample", "_from_model_config"), bool),
}
_FRACTION = re.compile(r"\w*(?:dropout(?:_prob|_rate)?|_pdrop)|initializer_range|temperature|top_p")


def relevant_values(files: Files, name: str) -> dict[str, Any] | None:
    """What an audit can depend on in this config. None where the file is odd, so that every byte counts."""
    try:
        config = json.loads(files.bytes(name).decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return None
    if not isinstance(config, dict) or files.problem(name):
        return None
    kept = {key: value for key, value in config.items() if not _unread(key, value)}
    if version := kept.pop("transformers_version", None):
        kept["transformers_version"] = _version_range(version) if name == CONFIG else None
    return kept


def _unread(key: str, value: object) -> bool:
    """Only a usual value is passed over, since transformers may refuse another.

    Sizes always count: it refuses a config whose sizes do not fit each other, by rules that differ for each model.
    """
    if key in ("dtype", "torch_dtype"):
        return value in _DTYPES
    if key == "top_k":
        return type(value) is int and value > 0
    if _FRACTION.fullmatch(key):
        return type(value) is float and 0 <= value <= 1
    return type(value) is _TYPES.get(key)


def _version_range(version: object) -> object:
    """transformers decides on its patch of Mistral's split pattern by this version, with limits from 4.57 to 5.0."""
    if not isinstance(version, str) or not (match := re.fullmatch(r"(\d)\.(\d{1,3})\.\d+(?:\.dev0)?", version)):
        return [version]
    series = int(match[1]), int(match[2])
    return "before 4.57" if series < (4, 57) else "after 5.0" if series > (5, 0) else version


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return table
