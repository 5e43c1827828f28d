"""The steps of a stage of tokenizer.json, such as `normalizer`."""

from typing import Any


def pipeline_steps(stage: Any) -> list[dict[str, Any]]:
    """The steps of a stage of tokenizer.json in order, with each sequence replaced by its members."""
    found, pending = [], [stage]
    while pending:  # No recursion, since a file may nest sequences to any depth.
        if isinstance(step := pending.pop(), dict):
            inner = step.get("normalizers", step.get("pretokenizers", step.get("decoders")))
            if isinstance(inner, list):
                pending += reversed(inner)
            else:
                found.append(step)
    return found
