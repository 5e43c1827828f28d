"""Finds every integer of config.json that transformers wants as a float. Its own error names only the first."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def float_fields(error: BaseException, arguments: dict[str, Any]) -> list[str]:
    """Those fields, where the load failed on one."""
    with contextlib.suppress(Exception):  # The error is still worth having without them.
        if "Validation error for field" in str(error):
            values = json.loads(Path(arguments["root"], arguments["name"], "config.json").read_text("utf-8"))
            return list(_refused(values, None))
    return []


def _refused(values: dict[str, Any], kind: Any) -> Iterator[str]:
    from transformers import CONFIG_MAPPING

    if not dataclasses.is_dataclass(kind) and values.get("model_type") in CONFIG_MAPPING:
        kind = CONFIG_MAPPING[values["model_type"]]
    if not dataclasses.is_dataclass(kind):
        return
    types = {field.name: field.type for field in dataclasses.fields(kind)}
    parts = getattr(kind, "sub_configs", {})
    for name, value in values.items():
        if name in parts and isinstance(value, dict):
            yield from (f"{name}.{inner}" for inner in _refused(value, parts[name]))
        elif name in types and not _fits(value, types[name]) and _fits(_floated(value), types[name]):
            yield name


def _floated(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_floated, value))
    return float(value) if type(value) is int else value


def _fits(value: Any, expected: Any) -> bool:
    from huggingface_hub.dataclasses import type_validator

    try:
        type_validator("", value, expected)
    except TypeError:
        return False
    return True
