"""The steps of a stage of tokenizer.json, such as `normalizer`."""

from typing import Any


def unpacked(stage: Any) -> list[dict[str, Any]]:
    """In order, with each sequence replaced by its members. A loop, since a file may nest them to any depth."""
    found, pending = [], [stage]
    while pending:
        if isinstance(step := pending.pop(), dict):
            inner = step.get("normalizers", step.get("pretokenizers", step.get("decoders")))
            if isinstance(inner, list):
                pending += reversed(inner)
            else:
                found.append(step)
    return found
